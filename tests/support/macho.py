"""Builds Mach-O files with clang and lld, and has cctools, LIEF and a signature verifier judge them."""

import os
import posixpath
import re
from pathlib import Path

import apple_platform
import lief

from support import sources, wheels
from support.rigs import rig, run
from support.workshop import Workshop

_LIBSYSTEM = """--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos, arm64-ios, arm64-ios-simulator ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ x86_64-macos, arm64-macos, arm64-ios, arm64-ios-simulator ]
    symbols: [ dyld_stub_binder, _puts, _dlopen, __tlv_bootstrap ]
...
"""
BOTH = ("x86_64", "arm64")


class MachOWorkshop(Workshop):
    default_tag = "cp310-abi3-macosx_11_0_arm64"
    archs = ("arm64",)

    def link(
        self, output, code, *flags, archs=None, minimum="11.0", sdk="13.0", platform="macos", pad="0x400", linker="lld"
    ):
        """`linker` is "lld", or "ld64" for Apple's."""
        stub = self.output("libSystem.tbd", self.build / "sdk")
        stub.write_text(_LIBSYSTEM)
        parts = []
        for arch in archs or self.archs:
            part = self.fresh("slice")
            system, _, variant = platform.partition("-")
            triple = f"{arch}-apple-{system}{minimum}" + (f"-{variant}" if variant else "")
            run("clang", "-target", triple, "-fno-stack-protector", "-c", self.source(code), "-o", f"{part}.o")
            target = ("-arch", arch, "-platform_version", platform, minimum, sdk, "-headerpad", pad)
            arguments = (*target, f"{part}.o", stub, f"-L{self.libs}", *flags, "-o", part)
            if linker == "lld":
                run("ld64.lld", *arguments)
            else:
                cctool("ld", *arguments, env=cctools_path())
            parts.append(part)
        if len(parts) == 1:
            return parts[0].replace(output)
        run("llvm-lipo", "-create", *parts, "-output", output)
        return output

    def library(self, name="dep", *flags, calls=(), folder=None, install_name=None, code=None, **options):
        output = self.output(f"lib{name}.dylib", folder)
        links = [f"-l{callee}" for callee in calls]
        code = code or sources.function(name, calls=calls)
        return self.link(output, code, "-dylib", "-install_name", install_name or output, *flags, *links, **options)

    def extension(self, *flags, calls=("dep",), links=None, name="_ext", **options):
        declarations = "".join(f"int {callee}(void);" for callee in calls)
        code = sources.extension(" + ".join(f"{callee}()" for callee in calls) or "7", declarations, name)
        output = self.output(f"{name}.so", self.build / self.fresh("ext").name)
        links = [f"-l{callee}" for callee in calls] if links is None else links
        return self.link(output, code, "-bundle", "-undefined", "dynamic_lookup", *flags, *links, **options)

    def program(self, *flags, calls=("dep",), **options):
        declarations = "".join(f"int {callee}(void);" for callee in calls)
        code = f"{declarations} int main(void) {{ return {' + '.join(f'{callee}()' for callee in calls) or 0}; }}"
        output = self.output("tool", self.build / self.fresh("program").name)
        return self.link(output, code, *flags, *(f"-l{callee}" for callee in calls), **options)

    def universal(self, *parts):
        output = self.output(parts[0].name, self.build / self.fresh("fat").name)
        run("llvm-lipo", "-create", *parts, "-output", output)
        return output

    def wheel(self, extension, files=None, tag=None, **options):
        return self.pack({"pkg/__init__.py": "", "pkg/_ext.so": extension, **(files or {})}, tag, **options)

    def judged(self, wheel):
        """Install, and have every judge pass every binary. This is as near to loading as Linux gets."""
        site = self.install(wheel)
        binaries = [path for path in site.parents[2].rglob("*") if path.is_file() and lief.is_macho(str(path))]
        assert binaries
        assert_loadable(binaries, externals=wheels.manifest(wheel)["external"] if is_repaired(wheel) else ())
        for path in binaries:
            assert_sound(path)
        return site


def is_repaired(wheel):
    return any(member.endswith("/truewheel.json") for member in wheels.members(wheel))


def assert_loadable(binaries, externals=()):
    """Follow every link as dyld would, for each slice, and find each target among `binaries`.

    A file that nothing else loads must load by itself. One that is loaded inherits its loaders' rpaths.
    """
    installed = {path: run("llvm-lipo", "-archs", path).stdout.split() for path in binaries}
    for arch in {arch for archs in installed.values() for arch in archs}:
        files = [path for path in binaries if arch in installed[path]]
        walks = {path: _load(path, arch, files, externals) for path in files}
        for path, (_, unresolved) in walks.items():
            is_inner = any(path in loaded and not lacking for root, (loaded, lacking) in walks.items() if root != path)
            assert is_inner or not unresolved, f"{path} ({arch}) cannot find {unresolved}"


def _load(root, arch, files, externals):
    """The files that loading `root` brings in, and the names that lead nowhere."""
    loaded, unresolved = {root}, []
    queue = [(root, [])]
    for path, inherited in queue:
        folders = [_expand(entry, path, root) for entry in rpaths(path, arch)] + inherited
        for name in dependencies(path, arch, weak=False):
            if name.startswith("/usr/lib/") or posixpath.basename(name) in externals:
                continue
            if name.startswith("@rpath/"):
                candidates = [f"{folder}/{name.removeprefix('@rpath/')}" for folder in folders]
            else:
                candidates = [_expand(name, path, root)]
            target = next((found for found in map(Path, map(posixpath.normpath, candidates)) if found in files), None)
            if target is None:
                unresolved.append(name)
            elif target not in loaded:
                loaded.add(target)
                queue.append((target, folders))
    return loaded, unresolved


def _expand(name, path, root):
    # Under an extension the executable is Python, whose folder holds nothing of the wheel's.
    executable = root.parent if lief.MachO.parse(str(root)).at(0).has_entrypoint else "/python/bin"
    return name.replace("@loader_path", str(path.parent)).replace("@executable_path", str(executable))


def apple_edit(tool, *arguments):
    """Edit the file that is named last with one of Apple's tools, and sign it again."""
    cctool(tool, *arguments, env=cctools_path())
    apple_platform.sign(arguments[-1])
    return arguments[-1]


def cctool(name, *arguments, **options):
    (program,) = (rig("cctools") / "bin").glob(f"arm64-apple-darwin*-{name}")
    return run(program, *arguments, **options)


def _commands(path, kinds, field, arch):
    listing = cctool("otool", "-arch", arch, "-l", path).stdout
    return re.findall(rf"cmd (?:{kinds})\n.*\n\s+{field} (.*?) ?\(offset", listing)


def dependencies(path, arch="all", weak=True):
    return _commands(path, "LC_LOAD_DYLIB|LC_REEXPORT_DYLIB" + ("|LC_LOAD_WEAK_DYLIB" if weak else ""), "name", arch)


def rpaths(path, arch="all"):
    return _commands(path, "LC_RPATH", "path", arch)


def install_name(path):
    return _commands(path, "LC_ID_DYLIB", "name", "all")[0]


def resolve(path, name):
    name = name.replace("@executable_path/", "@loader_path/")  # The tests use that only in programs.
    assert name.startswith("@loader_path/"), f"{path} needs {name}"
    return Path(posixpath.normpath(name.replace("@loader_path", str(path.parent))))


def signature_problems(path):
    # An ad-hoc signature has no CMS part, which this verifier expects.
    return [
        problem for problem in apple_platform.verify_macho(path) if not re.search("CMS|cryptographic sig", str(problem))
    ]


def slices(path):
    """LIEF frees the slices with the file, so the file must be held while they are looked at."""
    file = lief.MachO.parse(str(path))
    yield from file


def header_objections(path):
    """What the newest dyld would refuse in a file of the newest SDK, going by LIEF's reading of it."""
    objections = []
    for binary in slices(path):
        libraries = [library.name for library in binary.libraries if library.command != library.TYPE.ID_DYLIB]
        entries = [entry.path for entry in binary.rpaths]
        zero_fill = [section for section in binary.sections if "ZEROFILL" in section.type.name]
        constants = binary.get_segment("__DATA_CONST")
        rules = {
            "uuid": binary.has_uuid,
            "no dylib": libraries,
            "dylib twice": len(set(libraries)) == len(libraries),
            "rpath twice": len(set(entries)) == len(entries),
            "read-only": not constants or constants.flags & 0x10,
            "zero-fill": not any(section.offset for section in zero_fill),
            "string table": binary.symbol_command.strings_offset % 8 == 0,
            "slice offset": binary.fat_offset % (0x4000 if binary.header.cpu_type.name == "ARM64" else 0x1000) == 0,
        }
        objections += [rule for rule, holds in rules.items() if not holds]
    return objections


def assert_sound(path):
    assert signature_problems(path) == []
    repeats = {"dylib twice", "rpath twice"} & set(header_objections(path))
    assert not repeats, f"{path} has {repeats}"
    for binary in slices(path):
        assert lief.MachO.check_layout(binary) == (True, ""), lief.MachO.check_layout(binary)
    assert run("llvm-objdump", "--macho", "--arch=all", "--all-headers", "--bind", path).stderr == ""
    # install_name_tool checks the order and the extent of everything in __LINKEDIT before it writes.
    copy = path.with_name(f"{path.name}.copy")
    copy.write_bytes(path.read_bytes())
    assert "error:" not in cctool("install_name_tool", "-change", "/none", "/other", copy, env=cctools_path()).stderr
    copy.unlink()


def cctools_path():
    """An environment in which Apple's tools go by their own names, as delocate expects."""
    folder = rig("cctools") / "apple-names"
    return {"PATH": os.pathsep.join([str(folder), str(rig("cctools") / "bin"), os.environ["PATH"]])}
