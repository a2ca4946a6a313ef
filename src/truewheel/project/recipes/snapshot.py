"""Lists and hashes local files, and copies exactly those, so that a build reads only what its cache key covers."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from truewheel.errors import TruewheelError, problem
from truewheel.util.cache import cache_folder, key_of
from truewheel.util.files import os_problem

_NOT_SOURCE = re.compile(r"\.git|__pycache__|.*\.egg-info")
_DIST_FILES = (".whl", ".tar.gz", ".gitignore")
_OUTPUT_MARKERS = ("CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg", "meson-private")
_CHUNK = 1 << 20


class Entry(NamedTuple):
    """What a snapshot knows of one path."""

    kind: Literal["folder", "link", "file", "program"]
    content: str = ""  # A file's hash, or a link's target.


@dataclass(frozen=True)
class Snapshot:
    """The state of some files and folders, which lie in or near the folder `anchor`."""

    anchor: Path
    entries: Mapping[Path, Entry]

    @property
    def key(self) -> str:
        """A hash of the contents, and of the names as seen from the anchor, wherever that is."""
        return key_of({os.path.relpath(path, self.anchor): entry for path, entry in self.entries.items()})

    def copy_to(self, folder: Path) -> Path:
        """Copy the entries into `folder`, and return the anchor's copy. A file that has changed is an error."""
        base = os.path.commonpath([self.anchor.parent, *self.entries])
        for path, entry in self.entries.items():
            copy = folder / path.relative_to(base)
            (copy if entry.kind == "folder" else copy.parent).mkdir(parents=True, exist_ok=True)
            if entry.kind == "link":
                copy.symlink_to(entry.content, target_is_directory=path.is_dir())
            elif entry.kind != "folder":
                copy_unchanged(path, copy, entry.content)
                copy.chmod(0o755 if entry.kind == "program" else 0o644)
        anchor = folder / self.anchor.relative_to(base)
        anchor.mkdir(parents=True, exist_ok=True)  # A path may only pass through it, as `{project}/../x` does.
        return anchor


def take_snapshot(anchor: Path, tops: Iterable[Path]) -> Snapshot:
    """Hash the files and folders `tops`, with all that is below them but build output. `anchor` must be resolved."""
    entries: dict[Path, Entry] = {}
    for top in sorted(tops):  # A folder comes before what is in it.
        # What lies behind a link that is kept is there already, under its other name.
        is_behind_link = any(entries[above].kind == "link" for above in top.parents if above in entries)
        if top not in entries and not is_behind_link:
            try:
                entries.update(_walk(top, top, ()))
            except OSError as error:
                raise os_problem(error, error.filename or top, "read") from None
    return Snapshot(anchor, entries)


def file_hash(path: Path) -> str:
    """Return a file's sha256. It is read, not mapped, since an editor may shorten it meanwhile."""
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                digest.update(chunk)
    except OSError as error:
        raise os_problem(error, path, "read") from None
    return digest.hexdigest()


def copy_unchanged(path: Path, copy: Path, sha256: str) -> None:
    """Copy a file, which must still have this hash. Its time is kept, for make."""
    if not path.is_file():
        raise changed_error(path)
    shutil.copyfile(path, copy)
    times = path.stat()
    os.utime(copy, ns=(times.st_atime_ns, times.st_mtime_ns))
    if file_hash(copy) != sha256:
        raise changed_error(path)


def changed_error(path: object) -> TruewheelError:
    """Return the error for an input that no longer is what the cache key says."""
    return problem("recipe", path, "changed just as its recipe was about to be built", "Run the command again.")


def _walk(path: Path, top: Path, ancestors: tuple[Path, ...]) -> Iterator[tuple[Path, Entry]]:
    """Yield `path` and what is below it. A link within `top` stays a link; one that leads out is followed."""
    real = Path(os.path.realpath(path))
    if ancestors and path.is_symlink() and real.is_relative_to(ancestors[0]):
        yield path, Entry("link", os.path.relpath(top / real.relative_to(ancestors[0]), path.parent))
    elif os.path.isfile(path):
        yield path, Entry("program" if path.stat().st_mode & stat.S_IXUSR else "file", file_hash(path))
    elif os.path.isdir(path) and not any(outer.is_relative_to(real) for outer in ancestors):
        yield path, Entry("folder")
        for inner in sorted(path.iterdir()):
            if _is_source(inner):
                yield from _walk(inner, top, (*ancestors, real))


def _is_source(path: Path) -> bool:
    """Return whether a path is neither build output nor a tool's own.

    The source may enclose the Python project, and so the wheels that were built from it, and even the cache.
    """
    if _NOT_SOURCE.fullmatch(path.name):
        return False
    if not os.path.isdir(path):
        return True
    is_generated = any(os.path.exists(path / marker) for marker in _OUTPUT_MARKERS)
    is_dist = any(path.glob("*.whl")) and all(file.name.endswith(_DIST_FILES) for file in path.iterdir())
    return not (is_generated or is_dist or path.resolve() == cache_folder().resolve())
