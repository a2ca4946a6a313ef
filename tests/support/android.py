"""Builds Android libraries with clang and lld over stubs, and has llvm-readelf judge them. None is loaded."""

import re

from support import sources
from support.elf import ElfWorkshop, Toolchain, dynamic, header_offset, segments
from support.rigs import run

_NOTE = '.section .note.android.ident,"a",%note\n.balign 4\n.long 8, 4, 1\n.asciz "Android"\n.long {}\n'
_VERSIONS = (
    "LIBC { global: puts; local: *; }; LIBC_N { global: getifaddrs; } LIBC; LIBC_P { global: getrandom; } LIBC_N;"
)
_STUBS = {
    "c": "puts getifaddrs getrandom",
    "python3.13": "PyLong_FromLong PyModule_Create2",
    "log": "__android_log_print",
    "aaudio": "AAudio_createStreamBuilder",
}


class AndroidWorkshop(ElfWorkshop):
    level = 24

    def __init__(self, root, arch="aarch64"):
        target = f"--target={arch}-linux-android24" if arch != "armv7l" else "--target=armv7a-linux-androideabi24"
        compiler = ("clang", target, "-fuse-ld=lld", "-nostdlib", "-w", "-Wl,-z,max-page-size=16384")
        super().__init__(root, Toolchain(arch, compiler))
        self.stubs = self.build / "sysroot"
        for name, symbols in _STUBS.items():
            script = [f"-Wl,--version-script={self.source(_VERSIONS, '.map')}"] if name == "c" else []
            code = "".join(f"void {symbol}(void) {{}}" for symbol in symbols.split())
            super().compile(
                self.output(f"lib{name}.so", self.stubs), code, "-shared", f"-Wl,-soname,lib{name}.so", *script
            )

    @property
    def default_tag(self):
        abi = {"aarch64": "arm64_v8a", "armv7l": "armeabi_v7a", "i686": "x86"}.get(self.toolchain.arch, "x86_64")
        return f"cp313-cp313-android_24_{abi}"

    def compile(self, output, code, *flags, suffix=".c"):
        note = [self.source(_NOTE.format(self.level), ".s")] if self.level else []
        return super().compile(output, code, *note, f"-L{self.stubs}", *flags, "-lc", suffix=suffix)

    def extension(self, *flags, **options):
        return super().extension(*flags, "-lpython3.13", **options)

    def calling(self, symbol, *flags):
        return self.extension(*flags, calls=(), code=sources.extension(f"{symbol}()", f"int {symbol}();"))


def assert_bionic_would_load(path, site):
    """Hold an installed file to each rule of Android's loader, and follow its links."""
    assert run("llvm-readelf", "--all", path).stderr == ""
    loads = segments(path, "LOAD")
    for load, following in zip(loads, [*loads[1:], None], strict=True):
        assert load.align >= 16384 and (load.address - load.offset) % 16384 == 0 and load.flags != "RWE"
        assert not following or (load.address + load.memory_size - 1) // 16384 < following.address // 16384
    (headers,), (table,) = segments(path, "PHDR"), segments(path, "DYNAMIC")
    assert headers.offset == header_offset(path)
    assert any(load.offset <= headers.offset <= load.offset + load.file_size - headers.file_size for load in loads)
    sections = run("llvm-readelf", "--sections", path).stdout
    offset, size, link = re.search(r"DYNAMIC +\w+ (\w+) (\w+) \w+ +\w+ +(\d+)", sections).groups()
    assert (int(offset, 16), int(size, 16)) == (table.offset, table.file_size)
    strings = re.search(rf"\[ *{link}\] \S+ +STRTAB +(\w+)", sections)[1]
    entries = run("llvm-readelf", "--dynamic", path).stdout
    assert f"0x{int(strings, 16):x}" == re.search(r"\(STRTAB\) +(\w+)", entries)[1]
    assert "TEXTREL" not in entries and not dynamic(path, "RPATH")
    folders = [
        entry.replace("$ORIGIN", str(path.parent)) for own in dynamic(path, "RUNPATH") for entry in own.split(":")
    ]
    assert all(folder.startswith(str(site)) for folder in folders)
    for name in dynamic(path, "NEEDED"):
        found = [path.parent / folder / name for folder in folders if (path.parent / folder / name).exists()]
        assert name in [f"lib{stub}.so" for stub in _STUBS] or dynamic(found[0], "SONAME") == [name]
