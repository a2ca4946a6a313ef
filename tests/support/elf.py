"""Builds ELF files with real toolchains, loads them with real loaders, and asks binutils and elfutils."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from support import sources
from support.rigs import rig, run
from support.workshop import Workshop


@dataclass(frozen=True)
class Toolchain:
    arch: str
    compiler: tuple
    runner: tuple = ()


def _cross(arch, triplet, qemu):
    # The cross packages' libc has no cache of its own, and must not be mixed with the host's.
    root = f"/usr/{triplet}"
    return Toolchain(arch, (f"{triplet}-gcc",), (f"qemu-{qemu}", "-L", root, "-E", f"LD_LIBRARY_PATH={root}/lib"))


NATIVE = Toolchain("x86_64", ("gcc",))
GOLD = Toolchain("x86_64", ("gcc", "-fuse-ld=gold"))
LLD = Toolchain("x86_64", ("gcc", "-fuse-ld=lld"))
MUSL = Toolchain("x86_64", ("musl-gcc",))
AARCH64 = _cross("aarch64", "aarch64-linux-gnu", "aarch64")
I686 = _cross("i686", "i686-linux-gnu", "i386")
S390X = _cross("s390x", "s390x-linux-gnu", "s390x")
POWERPC = _cross("ppc", "powerpc-linux-gnu", "ppc")


def glibc217_root():
    return rig("glibc217") / "x86_64-conda-linux-gnu/sysroot"


def glibc217(*flags):
    root = glibc217_root()
    paths = (f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64")
    return Toolchain("x86_64", ("gcc", *paths, *flags))


def python_on_glibc217(site):
    root, python = glibc217_root(), rig("python-glibc217")
    mounts = {root / "lib64": "/lib64", root / "usr/lib64": "/usr/lib64", python: python, site: site}
    binds = [word for source, target in mounts.items() for word in ("--ro-bind", source, target)]
    return ("bwrap", "--unshare-all", *binds, "--dev", "/dev", "--chdir", site, python / "bin/python3.12")


def aarch64_root():
    return rig("python-aarch64") / "aarch64-conda-linux-gnu/sysroot"


def python_on_aarch64():
    return ("qemu-aarch64", "-L", aarch64_root(), rig("python-aarch64") / "bin/python3.12")


class ElfWorkshop(Workshop):
    def __init__(self, root, toolchain=NATIVE):
        super().__init__(root)
        self.toolchain = toolchain

    @property
    def default_tag(self):
        return f"cp310-abi3-linux_{self.toolchain.arch}"

    def compile(self, output, code, *flags, suffix=".c"):
        search = (f"-L{self.libs}", f"-Wl,-rpath-link,{self.libs}")
        run(*self.toolchain.compiler, "-fPIC", self.source(code, suffix), "-o", output, *search, *flags)
        return output

    def library(self, name="dep", code=None, *flags, value=42, calls=(), folder=None, file=None):
        file = file or f"lib{name}.so"
        code = code or sources.function(name, value, calls)
        links = [f"-l{callee}" for callee in calls]
        return self.compile(self.output(file, folder), code, "-shared", f"-Wl,-soname,{file}", *flags, *links)

    def extension(self, *flags, calls=("dep",), code=None, name="_ext"):
        declarations = "".join(f"int {callee}(void);" for callee in calls)
        code = code or sources.extension(" + ".join(f"{callee}()" for callee in calls) or "7", declarations, name)
        output = self.output(f"{name}.so", self.build / self.fresh("ext").name)
        return self.compile(output, code, "-shared", *flags, *(f"-l{callee}" for callee in calls))

    def program(self, *flags, prelude=""):
        main = 'int dep(void); int main(int count, char **words) { printf("%d %d\\n", dep(), count); }'
        code = f"#include <stdio.h>\n{prelude}\n{main}"
        return self.compile(self.output("tool", self.build / self.fresh("bin").name), code, *flags, "-ldep")

    def wheel(self, extension, files=None, tag=None, **options):
        return self.pack({"pkg/__init__.py": "", "pkg/_ext.so": extension, **(files or {})}, tag, **options)

    def value(self, wheel):
        """Install, delete the build folders, import, call."""
        return value_in(self.install(wheel))

    def probe(self, library):
        """Call value() through the toolchain's own loader."""
        program, source = self.root / "probe", self.root / "probe.c"
        if not program.exists():
            source.write_text(sources.PROBE)
            run(*self.toolchain.compiler, source, "-rdynamic", "-ldl", "-o", program)
        return int(run(*self.toolchain.runner, program, library).stdout)


def value_in(site, python=(sys.executable,), module="pkg._ext"):
    return int(run(*python, "-c", f"import {module} as m; print(m.value())", cwd=site).stdout)


def call(library, function):
    """Load a library by itself."""
    code = f"import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).{function}())"
    return int(run(sys.executable, "-c", code, library).stdout)


def bundled(site, name):
    (path,) = Path(site).glob(f"*.libs/lib{name}[-.]*")
    return path


def dynamic(path, tag):
    """The bracketed values that readelf prints for a tag such as NEEDED."""
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "-dW", path).stdout)


@dataclass
class Segment:
    type: str
    offset: int
    address: int
    file_size: int
    memory_size: int
    flags: str
    align: int


def segments(path, kind=None):
    number = r"\s+(0x[0-9a-f]+|0)"
    pattern = rf"^  (\w+){number}{number}\s+\S+{number}{number} ([RWE ]{{3}}){number}$"
    rows = re.findall(pattern, run("readelf", "-lW", path).stdout, re.MULTILINE)
    found = [Segment(t, *(int(n, 16) for n in numbers), flags, int(align, 16)) for t, *numbers, flags, align in rows]
    return [segment for segment in found if kind in (None, segment.type)]


def header_offset(path):
    return int(re.search(r"Start of program headers:\s+(\d+)", run("readelf", "-h", path).stdout)[1])


def complaints(path):
    """What eu-elflint says, without the numbers that an edit shifts."""
    output = run("eu-elflint", "--gnu-ld", "--quiet", path, check=False).stdout
    return {re.sub(r"\d+", "N", line) for line in output.splitlines() if line.strip() and str(path) not in line}
