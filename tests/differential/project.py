"""A generated project as plain data, and what follows from it: its files' names and its right answers."""

import json
import posixpath
from dataclasses import asdict, dataclass, replace

from differential.traits import LINUX, OPTIONS, TRAITS

# Each place in the wheel: its folder in the archive, and where that is installed below the environment.
IN_WHEEL = {
    "package": ("pkg", "SITE/pkg"),
    "subpackage": ("pkg/sub", "SITE/pkg/sub"),
    "subfolder": ("pkg/lib", "SITE/pkg/lib"),
    "plugins": ("pkg/plugins", "SITE/pkg/plugins"),
    "other-package": ("other", "SITE/other"),
    "top": ("", "SITE"),
    "platlib": ("pkg-1.0.data/platlib/pkg", "SITE/pkg"),
    "scripts": ("pkg-1.0.data/scripts", "SCRIPTS"),
    "data-bin": ("pkg-1.0.data/data/bin", "bin"),
    "data-lib": ("pkg-1.0.data/data/lib", "lib"),
}
# Two folders of the build machine. A library may also be "external", or in the wheel of a "dependency".
ON_BUILD_MACHINE = ("build", "prefix")
ENTRY_KINDS = ("extension", "ctypes", "program")


@dataclass(frozen=True)
class Binary:
    name: str
    kind: str
    place: str
    uses: tuple = ()  # The libraries that it links and the plugins that it opens. They come later in the project.
    traits: tuple = ()
    namesake: str = ""  # Another library, whose file name and symbols this one has too.

    @property
    def in_wheel(self):
        return self.place in IN_WHEEL

    def has(self, *traits):
        return any(trait in self.traits for trait in traits)


@dataclass(frozen=True)
class Project:
    target: str
    binaries: tuple
    options: tuple = ()

    def __getitem__(self, name):
        return next(binary for binary in self.binaries if binary.name == name)

    @property
    def entries(self):
        return [binary for binary in self.binaries if binary.kind in ENTRY_KINDS]

    @property
    def is_windows(self):
        return self.target == "windows"

    def has_trait(self, *traits):
        return any(binary.has(*traits) for binary in self.binaries)

    def used_by(self, binary, kind=None):
        return [self[name] for name in binary.uses if kind in (None, self[name].kind)]

    def users_of(self, binary):
        return [other for other in self.binaries if binary.name in other.uses]

    def below(self, binary):
        """Return all that `binary` uses, directly or not."""
        found = [other for used in self.used_by(binary) for other in (used, *self.below(used))]
        return list(dict.fromkeys(found))

    def with_binary(self, binary):
        return replace(self, binaries=tuple(binary if old.name == binary.name else old for old in self.binaries))


def answer(project, binary):
    """Return the number that a call of `binary` should give. It changes if any binary below is swapped for another."""
    return ord(binary.name) + 3 * sum(answer(project, used) for used in project.used_by(binary))


def symbol(binary):
    return f"value_{binary.namesake or binary.name}"


@dataclass(frozen=True)
class Names:
    file: str
    soname: str = ""
    links: tuple = ()  # The names of symlinks to the file.

    @property
    def opened(self):
        """The name that it is opened by at run time."""
        return self.links[-1] if self.links else self.file


def names(project, binary):
    if binary.namesake:
        return names(project, project[binary.namesake])
    if binary.kind == "extension":
        return Names(binary.name + _extension_suffix(project, binary))
    if binary.kind == "program":
        return Names(f"tool_{binary.name}.exe" if project.is_windows else f"tool_{binary.name}")
    stem = f"part_{binary.name}" + ("_of_a_project_with_long_names" if binary.has("long-name") else "")
    if project.is_windows:
        return Names(f"{stem}.dll")
    plain = f"lib{stem}.so"
    if binary.has("named-like-zlib"):
        return Names("libz.so.1", "libz.so.1")
    if binary.has("no-soname", "linked-by-path"):
        return Names(plain)
    if binary.has("numbered"):
        return Names(f"{plain}.1", f"{plain}.1")
    if binary.has("symlinks", "symlinks-as-copies", "symlinks-as-text", "symlinks-dropped"):
        return Names(f"{plain}.1.2", f"{plain}.1", (f"{plain}.1", plain))
    return Names(plain, plain)


def _extension_suffix(project, binary):
    version = "310" if binary.has("suffix-of-3.10") else "311"
    if project.is_windows:
        return ".pyd" if binary.has("bare-suffix") else f".cp{version}-win_amd64.pyd"
    if binary.has("bare-suffix"):
        return ".so"
    if "abi3" in project.options and not binary.has("suffix-of-3.10", "suffix-of-3.11", "suffix-of-other-libc"):
        return ".abi3.so"
    return f".cpython-{version}-{triplet('musl' if binary.has('suffix-of-other-libc') else project.target)}.so"


def triplet(target):
    return {"musl": "x86_64-linux-musl", "aarch64": "aarch64-linux-gnu"}.get(target, "x86_64-linux-gnu")


def installed_folder(project, place, python="3.11"):
    """Return where a place is installed, relative to the environment."""
    site = "Lib/site-packages" if project.is_windows else f"lib/python{python}/site-packages"
    folder = "SITE/dep" if place == "dependency" else IN_WHEEL[place][1]
    return folder.replace("SITE", site).replace("SCRIPTS", "Scripts" if project.is_windows else "bin")


def route(project, start, end):
    """Return the relative path between two places, once they are installed for the build machine's Python."""
    return posixpath.relpath(installed_folder(project, end), installed_folder(project, start))


def module(binary):
    """Return the module whose `value()` calls an extension or a ctypes library."""
    if binary.kind == "ctypes":
        return f"pkg.use_{binary.name}"
    package = IN_WHEEL[binary.place][1].split("/")[1:]
    return ".".join([*package, binary.name])


def is_included(binary):
    """Whether it is opened by name from a folder of the build machine, so that a repair must be told of it."""
    return binary.kind in ("ctypes", "plugin") and not binary.in_wheel


def settled(project):
    """Return `project` without what makes no sense in it. Drawing and shrinking can then change anything."""
    reached = {other.name for entry in project.entries for other in (entry, *project.below(entry))}
    project = replace(project, binaries=tuple(binary for binary in project.binaries if binary.name in reached))
    for name in [binary.name for binary in project.binaries]:
        project = project.with_binary(replace(project[name], place=_settled_place(project, project[name])))
    for name in [binary.name for binary in project.binaries]:
        project = project.with_binary(replace(project[name], traits=_settled_traits(project, project[name])))
    for binary in project.binaries:
        if binary.namesake and binary.namesake not in possible_namesakes(project, binary):
            project = project.with_binary(replace(binary, namesake=""))
    options = [name for name, (_, targets) in OPTIONS.items() if name in project.options and project.target in targets]
    if not any(TRAITS[name].cxx for binary in project.binaries for name in binary.traits):
        options = [name for name in options if "c++" not in name]
    return replace(project, options=tuple(options))


def possible_namesakes(project, binary):
    """Return the earlier libraries that could have `binary`'s name: those that lie elsewhere, for other entries."""

    def entries(library):
        return {entry.name for entry in project.entries if library in project.below(entry)}

    def folder(library):
        return installed_folder(project, library.place) if library.in_wheel else library.place

    def is_plain(library):
        is_ours = library.in_wheel or library.place in ON_BUILD_MACHINE
        return library.kind == "library" and is_ours and not library.uses and _users_say_which(project, library)

    if not is_plain(binary) or any(TRAITS[name].group == "name" for name in binary.traits):
        return []
    return [
        other.name
        for other in project.binaries[: project.binaries.index(binary)]
        if is_plain(other) and not other.namesake and folder(other) != folder(binary)
        if not entries(other) & entries(binary)
    ]


def _users_say_which(project, library):
    """Tell whether its users lead to it and to no namesake. If not, only the maintainer knows the right answer."""
    users = project.users_of(library)
    if project.is_windows:
        return library.in_wheel and all(user.place == library.place for user in users)
    has_library_path = "lib-path" in project.options or any(map(is_included, project.binaries))
    if has_library_path and not library.in_wheel:
        return False
    return all(len(user.uses) == 1 and not user.has("no-run-path", "origin-alone") for user in users)


def _settled_place(project, binary):
    users = project.users_of(binary)
    if binary.place in ("external", "dependency"):
        is_possible = project.target in LINUX and not binary.uses and all(user.in_wheel for user in users)
        return binary.place if is_possible else "build"
    if binary.kind == "plugin" and not all(user.in_wheel for user in users):
        return "build"
    if binary.kind == "ctypes" and not binary.in_wheel:
        # These targets have no Python here, and a wheel is not for libraries of the build machine alone.
        is_alone = not any(entry.in_wheel for entry in project.entries)
        return "package" if is_alone or project.target in ("musl", "aarch64") else binary.place
    return binary.place


def _settled_traits(project, binary):
    kept, groups = [], set()
    for trait in TRAITS.values():
        if trait.name not in binary.traits or project.target not in trait.targets or binary.kind not in trait.kinds:
            continue
        if trait.group in groups or binary.has(*trait.excludes) or not set(trait.requires) <= set(kept):
            continue
        if _suits(project, binary, trait):
            kept.append(trait.name)
            groups |= {trait.group} - {""}
    return tuple(kept)


def _suits(project, binary, trait):
    """Tell whether a trait makes sense for a binary's place and neighbours."""
    users = project.users_of(binary)
    others = [other for other in project.binaries if other.name != binary.name]
    if binary.place in ("external", "dependency"):
        # They are other people's, and sound.
        return trait.name in ("numbered", "versioned", "lld", "strlen")
    match trait.name:
        case "static":
            return not binary.uses and not any(TRAITS[name].libraries for name in binary.traits)
        case "other-libc":
            return not any(TRAITS[name].libraries and "musl" not in TRAITS[name].targets for name in binary.traits)
        case "no-libc" | "glibc-in-name-only":
            return not any(TRAITS[name].cxx for name in binary.traits)
        case "symlinks-as-copies" | "symlinks-as-text" | "symlinks-dropped":
            return binary.in_wheel
        case "opened-with-its-folder" | "debug-file" | "reads-its-data":
            return binary.in_wheel
        case "opened-by-name" if project.target == "musl" and users[0].kind != "program":
            return False  # musl's dlopen searches the program's run path, and not its caller's.
        case "opened-by-name" | "opened-from-beside" | "found-from-beside":
            # The opener's way to the plugin must not depend on Python's version.
            return binary.in_wheel and "site-packages" not in route(project, users[0].place, binary.place)
        case "named-like-zlib":
            return not project.has_trait("zlib", "overlinked") and not any(other.has(trait.name) for other in others)
        case "forwards":
            return bool(project.used_by(binary, "library"))
        case "links-its-host":
            return users[0].kind in ("ctypes", "library")
    return True


def features(project):
    """Return what was drawn for a project, without its shape."""
    found = {*project.options}
    for binary in project.binaries:
        found |= {*binary.traits, binary.kind} - {"extension", "ctypes"}
        found |= {binary.place} - {"package"}
        if binary.namesake:
            found.add("namesake")
    return found


def to_json(project):
    """Return the project on one line, which `--project` takes."""
    binaries = [{key: value for key, value in asdict(binary).items() if value} for binary in project.binaries]
    return json.dumps({"target": project.target, "binaries": binaries, "options": project.options})


def from_json(text):
    def frozen(fields):
        return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

    fields = json.loads(text)
    binaries = tuple(Binary(**frozen(binary)) for binary in fields.pop("binaries"))
    return Project(binaries=binaries, **frozen(fields))


def describe(project):
    lines = [" ".join([f"for {project.target}", *project.options])]
    for binary in project.binaries:
        parts = [f"{binary.name}: {binary.kind} {names(project, binary).file} in {binary.place}"]
        if binary.uses:
            parts.append("uses " + " ".join(binary.uses))
        if binary.traits:
            parts.append(" ".join(binary.traits))
        lines.append("; ".join(parts))
    return lines
