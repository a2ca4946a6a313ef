"""Compiles and links a project, and packs its wheels, with code that is not truewheel's."""

import shlex
import shutil
import stat
import zipfile
from dataclasses import dataclass
from pathlib import Path

from differential import sources, tools
from differential.project import IN_WHEEL, ON_BUILD_MACHINE, Project, names, route, symbol
from differential.traits import TRAITS
from support.rigs import rig, run
from support.wheels import pack, tamper

_ONE_VERSION = "V1 { global: *; };"
# The version scripts of the build that was linked against, and of the one that is shipped.
_VERSIONS = {
    "versioned": (_ONE_VERSION, _ONE_VERSION),
    "newer-version-then-older": ("V1 { global: *_callback; }; V2 { global: value_?; } V1;", _ONE_VERSION),
    "one-version-then-another": (
        "V1 { global: *_callback; }; V2 { global: value_?; } V1;",
        "V1 { global: value_?; *_callback; }; V2 { global: *_variable; } V1;",
    ),
    "versioned-then-not": (_ONE_VERSION, None),
    "unversioned-then-versioned": (None, _ONE_VERSION),
}
_PYTHON_EXPORTS = ("PyLong_FromLong", "PyModule_Create2")
_SHARED = ["-shared", "-fPIC", "-nostdlib", "IN", "-o", "OUT"]


@dataclass(frozen=True)
class Build:
    project: Project
    folder: Path  # Holds all that belongs to this project.
    cache: Path  # Holds what projects share.

    @property
    def root(self):
        """The folder that only the build machine has."""
        return self.folder / "build-machine"

    def folder_of(self, place):
        if place in IN_WHEEL:
            return self.root / "tree" / IN_WHEEL[place][0]
        if place == "external":
            return self.folder / "external"
        return self.root / ("site-packages/dep" if place == "dependency" else place)

    def path_of(self, binary):
        return self.folder_of(binary.place) / names(self.project, binary).file

    @property
    def library_path(self):
        """The folders that are searched on the build machine, and that a repair is told of."""
        folders = []
        if "lib-path" in self.project.options or self.project.is_windows:
            folders += [self.folder_of(place) for place in ON_BUILD_MACHINE]
        else:
            opened = [b for b in self.project.binaries if b.kind in ("ctypes", "plugin") and not b.in_wheel]
            folders += [self.folder_of(binary.place) for binary in opened]
        if self.project.is_windows:
            folders += [tools.file_of("windows", name).parent for name in ("libwinpthread-1.dll", "libssp-0.dll")]
        return [folder for folder in dict.fromkeys(folders) if folder.exists()]

    @property
    def dependency(self):
        """The wheel of the distribution that this one requires, if there is one."""
        return next(self.folder.glob("dependency/*.whl"), None)


def build(project, folder, cache):
    built = Build(project, folder, cache)
    (built.root / "src").mkdir(parents=True)
    # A plugin may link the library that opens it, and nothing links a plugin.
    pending = list(reversed(project.binaries))
    while pending:
        binary = next(b for b in pending if not any(library in pending for library in _linked(project, b)))
        pending.remove(binary)
        _build_binary(built, binary)
    for binary in project.binaries:
        _finish(built, binary)
    if shared := [binary for binary in project.binaries if binary.place == "dependency"]:
        files = {"dep/__init__.py": "", **{f"dep/{built.path_of(b).name}": built.path_of(b) for b in shared}}
        wheel = pack(folder / "dependency", files, f"py3-none-{claimed_platform(project)}", name="dep")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(built.root / "site-packages")
    return built


def _linked(project, binary):
    host = project.users_of(binary)[:1] if binary.has("links-its-host") else []
    return [*project.used_by(binary, "library"), *host]


def _versions(binary):
    return next((scripts for name, scripts in _VERSIONS.items() if binary.has(name)), (None, None))


def _has_two_builds(built, binary):
    linked, shipped = _versions(binary)
    return not built.project.is_windows and (linked != shipped or binary.has("more-symbols-then-fewer"))


def _linked_path(built, binary):
    path = built.path_of(binary)
    return built.root / "other-builds" / binary.name / path.name if _has_two_builds(built, binary) else path


def _build_binary(built, binary):
    path = built.path_of(binary)
    if _has_two_builds(built, binary):
        _link(built, binary, _linked_path(built, binary), as_linked=True)
    _link(built, binary, path, as_linked=False)


def _finish(built, binary):
    """Do what comes after all linking, which needs section headers."""
    path = built.path_of(binary)
    # The linker drops the note if any object lacks it, such as one of the C library's own.
    if binary.has("avx2-with-a-note") and "x86-64-v3" not in run("readelf", "--notes", path).stdout:
        raise tools.BuildError(f"{path.name} has lost its ISA note")
    if binary.has("patchelf") and (run_path := ":".join(_run_path(built, binary))):
        kind = [] if binary.has("runpath") else ["--force-rpath"]
        _run(built, [tools.find("patchelf"), *kind, "--set-rpath", run_path, path])
    if binary.has("debug-file"):
        objcopy = "aarch64-linux-gnu-objcopy" if built.project.target == "aarch64" else "objcopy"
        _run(built, [tools.find(objcopy), "--only-keep-debug", path, f"{path}.debug"])
    if binary.has("no-sections"):
        _run(built, [tools.find("llvm-objcopy"), "--strip-sections", path])
    if binary.has("payload"):
        path.write_bytes(path.read_bytes() + sources.PAYLOAD)
    if binary.has("runs-a-sibling"):
        command = [*tools.gcc(built.project.target), "IN", "-o", "OUT"]
        shutil.copy(tools.cached(built.cache, command, sources.HELPER, ".c", ".out"), path.with_name("helper"))
    if binary.has("reads-a-sibling", "reads-its-data"):
        path.with_name(f"{binary.name}.txt").write_text("verbose = no\n")
    if binary.has("not-executable"):
        path.chmod(0o644)
    _add_links(built, binary, path)


def _add_links(built, binary, path):
    naming = built.project[binary.namesake] if binary.namesake else binary
    for name in names(built.project, binary).links:
        link = path.with_name(name)
        if naming.has("symlinks") or not binary.in_wheel:
            link.symlink_to(path.name)
        elif naming.has("symlinks-as-copies"):
            shutil.copy(path, link)
        elif naming.has("symlinks-as-text"):
            link.write_text(path.name)


def _link(built, binary, output, *, as_linked):
    project = built.project
    target = project.target
    if binary.has("other-libc"):
        target = "glibc" if target == "musl" else "musl"
    traits = [TRAITS[name] for name in binary.traits]

    text = sources.c_source(project, binary, as_linked=as_linked)
    source = built.root / "src" / f"{binary.name}{'-as-linked' if as_linked else ''}.c"
    source.write_text(text)
    compiler = tools.clang(target) if binary.has("clang") else tools.gcc(target if target != "musl" else "glibc")[:1]
    compiler += ["-c", "-w", "-fno-builtin", *_words(trait.cflags for trait in traits)]
    if not project.is_windows:
        compiler.append("-fPIE" if binary.kind == "program" else "-fPIC")
    objects = [tools.cached(built.cache, [*compiler, "IN", "-o", "OUT"], text, ".c", ".o")]
    _log(built, [*compiler, source, "-o", objects[0]])
    for trait in traits:
        if trait.cxx:
            command = [tools.find("g++"), "-c", "-fPIC", "IN", "-o", "OUT"]
            objects.append(tools.cached(built.cache, command, sources.cxx_source(trait), ".cc", ".o"))

    command = tools.gcc(target)
    if project.is_windows and binary.has("lld"):
        # MinGW's GCC uses GNU ld whatever it is told.
        command = [*tools.clang(target), f"-L{tools.file_of(target, 'libgcc.a').parent}"]
    command += [*objects, "-o", output, *_words(trait.ldflags for trait in traits)]
    if binary.kind != "program":
        command.append("-shared")
    command += _windows_flags(built, binary) if project.is_windows else _elf_flags(built, binary, as_linked)
    command += _system_libraries(built, binary)
    output.parent.mkdir(parents=True, exist_ok=True)
    _run(built, command)


def _elf_flags(built, binary, as_linked):
    project = built.project
    flags = ["-Wl,--as-needed" if binary.has("as-needed") else "-Wl,--no-as-needed"]
    if soname := names(project, binary).soname:
        flags.append(f"-Wl,-soname,{soname}")
    if script := _versions(binary)[0 if as_linked else 1]:
        path = built.root / "src" / f"{binary.name}{'-as-linked' if as_linked else ''}.map"
        path.write_text(script)
        flags.append(f"-Wl,--version-script={path}")
    if binary.kind == "program" and not binary.has("static"):
        flags += ["-rdynamic", "-Wl,--allow-shlib-undefined"]
    if binary.has("builders-loader"):
        loader = built.root / "toolchain/ld.so"
        loader.parent.mkdir(exist_ok=True)
        shutil.copy("/lib/ld-musl-x86_64.so.1" if project.target == "musl" else "/lib64/ld-linux-x86-64.so.2", loader)
        flags.append(f"-Wl,--dynamic-linker={loader}")
    for library in _linked(project, binary):
        path = _linked_path(built, library)
        flags += [path] if library.has("linked-by-path") else [f"-L{path.parent}", f"-l:{path.name}"]
    if binary.has("links-libpython", "built-for-3.14"):
        flags.append(_libpython(binary))
    if (run_path := _run_path(built, binary)) and not binary.has("static", "patchelf"):
        tags = "--enable-new-dtags" if binary.has("runpath") else "--disable-new-dtags"
        flags.append(f"-Wl,{tags},-rpath,{':'.join(run_path)}")
    return flags


def _libpython(binary):
    if binary.has("built-for-3.14"):
        return rig("python-3.14") / "lib/libpython3.14.so.1.0"
    return tools.file_of("glibc", "libpython3.11.so.1.0")


def _run_path(built, binary):
    project = built.project

    def relative(other):
        if not (binary.in_wheel and (other.in_wheel or other.place == "dependency")):
            return str(built.folder_of(other.place))
        way = route(project, binary.place, other.place)
        return "$ORIGIN" if way == "." else f"$ORIGIN/{way}"

    libraries = project.below(binary) if binary.has("run-path-for-all-below") else project.used_by(binary)
    libraries = [library for library in libraries if library.kind == "library" and library.place != "external"]
    if binary.has("no-run-path"):
        entries = []
    elif binary.has("origin-alone"):
        entries = ["$ORIGIN"]
    elif binary.has("absolute-run-path"):
        entries = [str(built.folder_of(library.place)) for library in libraries]
    else:
        entries = [relative(library) for library in libraries]
    entries += [relative(plugin) for plugin in project.used_by(binary, "plugin") if plugin.has("opened-by-name")]
    if binary.has("leftover-run-path"):
        entries.insert(0, str(built.root / "gone"))
    if binary.has("lib-token"):
        entries.append("$ORIGIN/../$LIB")
    if binary.has("links-libpython", "built-for-3.14"):
        entries.append(str(_libpython(binary).parent))
    origin = "${ORIGIN}" if binary.has("braced-origin") else "$ORIGIN"
    return [entry.replace("$ORIGIN", origin) for entry in dict.fromkeys(entries)]


def _system_libraries(built, binary):
    libraries = _words(TRAITS[name].libraries for name in binary.traits)
    if not built.project.is_windows and (built.project.used_by(binary, "plugin") or binary.has("reads-its-data")):
        libraries.append("-ldl")
    if binary.has("static-libstdc++"):
        libraries = ["-l:libstdc++.a" if word == "-lstdc++" else word for word in libraries]
    if binary.has("underlinked"):
        libraries = []
    if binary.has("glibc-in-name-only"):
        command = [tools.find("gcc"), "-Wl,-soname,libc.so.6", *_SHARED]
        libraries += ["-Wl,--no-as-needed", tools.cached(built.cache, command, "", ".c", ".so")]
    if built.project.target == "glibc-2.17":
        # That sysroot has only the C library.
        libraries = [tools.file_of("glibc", word[3:]) if word.startswith("-l:") else word for word in libraries]
    return libraries


def _windows_flags(built, binary):
    project = built.project
    flags = []
    for library in _linked(project, binary):
        name = names(project, library).file
        name = name.upper() if library.has("capitals") else name
        flags.append(_import_library(built, name, _exports(library, as_linked=True)))
        if binary.has("delay-loads"):
            flags.append(f"-Wl,--delayload={name}")
    if binary.kind == "extension":
        version = "310" if binary.has("links-python310") else "3" if binary.has("links-python3") else "311"
        flags.append(_import_library(built, f"python{version}.dll", _PYTHON_EXPORTS))
    if binary.has("by-ordinal", "forwards"):
        exports = _exports(binary, as_linked=False)
        if binary.has("forwards"):
            further = project.used_by(binary, "library")[0]
            function = "#20" if further.has("by-ordinal") else f"{symbol(further)}_callback"
            exports.append(f'{symbol(binary)}_forwarded = "{Path(names(project, further).file).stem}.{function}"')
        definition = built.root / "src" / f"{binary.name}.def"
        definition.write_text("\n".join(["EXPORTS", *exports, ""]))
        flags.append(definition)
    return flags


def _exports(library, *, as_linked):
    exports = [symbol(library), f"{symbol(library)}_callback"]
    if as_linked and library.has("more-symbols-then-fewer"):
        exports.append(f"{symbol(library)}_added")
    if as_linked and library.has("forwards"):
        exports.append(f"{symbol(library)}_forwarded")
    if library.has("by-ordinal"):
        return [f"{name} @{10 * number} NONAME" for number, name in enumerate(exports, 1)]
    return exports


def _import_library(built, dll, exports):
    definition = "\n".join([f'LIBRARY "{dll}"', "EXPORTS", *exports, ""])
    command = [tools.find("llvm-dlltool"), "-m", "i386:x86-64", "-d", "IN", "-l", "OUT"]
    return tools.cached(built.cache, command, definition, ".def", ".a")


def _words(texts):
    return [word for text in texts for word in text.split()]


def _log(built, command):
    with (built.folder / "commands.txt").open("a") as log:
        print(shlex.join(map(str, command)), file=log)


def _run(built, command):
    _log(built, command)
    tools.run(command)


def claimed_platform(project):
    """Return the tag that the maintainer would give the wheel by hand. There is a machine here for each."""
    if project.target in ("windows", "musl"):
        return "win_amd64" if project.is_windows else "musllinux_1_2_x86_64"
    minor = 17 if project.target == "glibc-2.17" or "claims-2.17" in project.options else 36
    minor = 28 if "claims-2.28" in project.options else minor
    return f"manylinux_2_{minor}_{'aarch64' if project.target == 'aarch64' else 'x86_64'}"


def local_platform(project):
    """Return the tag that a build backend gives the wheel."""
    return {"windows": "win_amd64", "aarch64": "linux_aarch64"}.get(project.target, "linux_x86_64")


def wheel(built, folder, platform, *, extra=None, metadata=""):
    """Pack the project as it was built, with `extra` members and lines of `metadata`."""
    project = built.project
    python = "py3-none"
    if any(binary.kind == "extension" for binary in project.binaries):
        python = "cp38-abi3" if "abi3" in project.options else "cp311-cp311"
    files, links = sources.python_files(project), set()
    for path in sorted((built.root / "tree").rglob("*")):
        member = path.relative_to(built.root / "tree").as_posix()
        if path.is_symlink():
            files[member] = str(path.readlink())
            links.add(member)
        elif path.is_file():
            files[member] = path
    metadata += "Requires-Python: >=3.8\n" + ("Requires-Dist: dep\n" if built.dependency else "")
    packed = pack(built.folder / folder, files | (extra or {}), f"{python}-{platform}", name="pkg", metadata=metadata)
    if links:
        _mark_as_symlinks(packed, links)
    return packed


def twin(built, option):
    """Pack the project with the hand-made tag, and with the one fault more that a `twin-with-` option names."""
    project = built.project
    fault = option.removeprefix("twin-with-")
    platform, extra = claimed_platform(project), {}
    strays = {
        "other-libc": "glibc" if project.target == "musl" else "musl",
        "other-architecture": "glibc" if project.target == "aarch64" else "aarch64",
        "other-system": "glibc" if project.is_windows else "windows",
        "truncated-library": project.target,
    }
    if target := strays.get(fault):
        text = 'int puts(const char *); int stray(void) { return puts("stray"); }\n'
        command = [*tools.gcc(target), "-shared", "-fPIC", "IN", "-o", "OUT"]
        content = tools.cached(built.cache, command, text, ".c", ".so").read_bytes()
        member = "pkg/stray.dll" if target == "windows" else "pkg/libstray.so"
        extra[member] = content[:300] if fault == "truncated-library" else content
    platform += {"second-platform": ".macosx_11_0_arm64", "unknown-platform": ".haiku_1_x86_64"}.get(fault, "")
    metadata = {"missing-licence": "License-File: LICENSE\n", "bad-requirement": "Requires-Dist: a b c\n"}
    packed = wheel(built, option, platform, extra=extra, metadata=metadata.get(fault, ""))
    return tamper(packed, {"pkg/about.py": "edited = True\n"}) if fault == "stale-record" else packed


def _mark_as_symlinks(packed, links):
    with zipfile.ZipFile(packed) as archive:
        members = [(info, archive.read(info)) for info in archive.infolist()]
    with zipfile.ZipFile(packed, "w") as archive:
        for info, content in members:
            if info.filename in links:
                info.external_attr = (stat.S_IFLNK | 0o777) << 16
            archive.writestr(info, content)
