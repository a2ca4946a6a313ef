"""Makes a sysroot for musl from its headers, its start-up code and a list of its symbols.

Its libc.so has the symbols and no code. That is all that linking takes, since each user's machine has the real one.
"""

import re
import shutil
from pathlib import Path

from truewheel.errors import problem
from truewheel.project.cross.scripts import Parts
from truewheel.util import processes

REVISION = 1  # Raise this when the sysroot changes, so that older ones in the cache are not used.

# All of these are part of musl's libc.so, and are empty on a real system too.
_MERGED_LIBRARIES = ("m", "rt", "pthread", "crypt", "util", "xnet", "resolv", "dl")


def make_sysroot(parts: Parts, fetched: Path) -> None:
    """Fill `parts.sysroot` from the fetched files."""
    arch, top = parts.target.platform.arch, fetched / "lib/zig/libc"
    include, lib, source = parts.sysroot / "usr/include", parts.sysroot / "usr/lib", top / "musl"
    for folder in ("any-linux-any", "x86-linux-any", "generic-musl", f"{arch}-linux-musl"):
        shutil.copytree(top / "include" / folder, include, dirs_exist_ok=True)
    lib.mkdir()
    for name in _MERGED_LIBRARIES:
        (lib / f"lib{name}.a").write_bytes(b"!<arch>\n")
    # It is written for LLVM's assembler, which has directives of its own for these sections.
    symbols = re.sub(rb"(?m)^\.(data\.rel\.ro|rodata)$", rb".section \g<0>", (source / "libc.S").read_bytes())
    (lib / "libc.S").write_bytes(symbols)
    headers = [source / f"arch/{arch}", source / "src/include", source / "src/internal", include]
    options = ["-c", "-Os", "-fPIC", "-fno-stack-protector", "-Wa,--noexecstack", "-DCRT"]
    options += [f"-I{folder}" for folder in headers]
    start_up = ("Scrt1.c", "crt1.c", f"{arch}/crti.s", f"{arch}/crtn.s")
    commands = [[*options, str(source / "crt" / name)] for name in start_up]
    naming = f"-Wl,-z,noexecstack,-soname,libc.musl-{arch}.so.1"
    commands.append(["-shared", "-nostdlib", "-DPTR64", f"-DARCH_{arch}", "libc.S", "-o", "libc.so", naming])
    for command in commands:
        process = processes.run([parts.real("gcc"), "-nostdinc", *command], env={}, cwd=lib)
        if process.status != 0:
            cause = f"musl's start-up code could not be compiled:\n{process.tail(15)}"
            raise problem("toolchain", parts.target.name, cause, "Report this: all of it is pinned.")
    (lib / f"libc.musl-{arch}.so.1").symlink_to("libc.so")
