"""Works out where members end up once they are installed.

A *place* is a path in a model virtual environment. Relative library paths are worked out between
places, never between positions in the archive.

The wheel format: https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

import posixpath
import re

ROOT = "env"
SITE = f"{ROOT}/lib/python/site-packages"
SCRIPTS = f"{ROOT}/bin"
WINDOWS_SCRIPTS = f"{ROOT}/Scripts"  # There, bin is a folder like any other.
_SCHEMES = {
    "purelib": SITE,
    "platlib": SITE,
    "headers": f"{ROOT}/include/site",
    "data": ROOT,
}
_VERSIONED_LIB = re.compile(rf"^{ROOT}/lib/python3\.(\d+t?)(?=/|$)")


def place_of(member: str, data_folder: str, scripts: str) -> str | None:
    """Return where a member is installed, or None for one in the .data folder that belongs to no known scheme."""
    if not member.startswith(f"{data_folder}/"):
        return f"{SITE}/{member}"
    scheme, _, rest = member.removeprefix(f"{data_folder}/").partition("/")
    folder = scripts if scheme == "scripts" else _SCHEMES.get(scheme)
    return f"{folder}/{rest}" if folder and rest else None


def member_for(place: str, data_folder: str) -> str:
    """Return where a new file must lie in the archive to be installed at `place`."""
    if in_site(place):
        return in_site_path(place)
    if place.startswith(f"{WINDOWS_SCRIPTS}/"):
        return f"{data_folder}/scripts/{place.removeprefix(f'{WINDOWS_SCRIPTS}/')}"
    return f"{data_folder}/data/{place.removeprefix(f'{ROOT}/')}"


def in_site(place: str) -> bool:
    """Return whether a place is site-packages or lies in it."""
    return place == SITE or place.startswith(f"{SITE}/")


def in_site_path(place: str) -> str:
    """Return a place's path from site-packages."""
    return place.removeprefix(f"{SITE}/")


def is_script(place: str) -> bool:
    """Return whether a place lies in the environment's folder of scripts."""
    return place.startswith((f"{SCRIPTS}/", f"{WINDOWS_SCRIPTS}/"))


def library_home(place: str) -> str:
    """Return the folder for the bundled libraries of a binary at `place`, to which a fixed path leads from there."""
    if in_site(place):
        return SITE
    # `pip install --target` keeps the scripts, and drops the environment's lib folder.
    return f"{ROOT}/libexec" if is_script(place) else f"{ROOT}/lib"


def follow(folder: str, path: str) -> str:
    """Return the place that a relative `path` leads to from `folder`."""
    return _VERSIONED_LIB.sub(f"{ROOT}/lib/python", posixpath.normpath(f"{folder}/{path}"))


def python_in(folder: str, path: str) -> str | None:
    """Return the ABI tag of the one Python whose folder a relative `path` leads into, if it names one."""
    match = "python3." in path and _VERSIONED_LIB.match(posixpath.normpath(f"{folder}/{path}"))
    return f"cp3{match[1]}" if match else None


def detours(folder: str, path: str) -> list[str]:
    """Return the folders that a path enters only to leave by "..". The system needs each of them to exist."""
    steps = [step for step in path.split("/") if step not in ("", ".")]
    turns = [index for index in range(1, len(steps)) if steps[index] == ".." and steps[index - 1] != ".."]
    return [follow(folder, "/".join(steps[:index])) for index in turns]


def route(folder: str, target: str) -> str:
    """Return the relative path from one place to another, as "" or with a leading slash."""
    start, end = folder.split("/"), target.split("/")
    shared = len(posixpath.commonprefix([start, end]))
    return "".join(f"/{step}" for step in [".."] * (len(start) - shared) + end[shared:])
