"""Turns a conda environment into what a bare machine has: which files are kept, and where they go.

conda puts every library in one folder that all of its binaries search. Left so, a wheel could lean on any of them.
"""

import re
import shutil
from collections.abc import Callable
from fnmatch import translate
from pathlib import Path

from truewheel.binary import read_images, strip
from truewheel.binary.elf.layout import read_layout
from truewheel.binary.elf.symbols import undefine_symbols
from truewheel.errors import problem
from truewheel.fetch.bundles import Bundle, Layout
from truewheel.fetch.pins import GCONV_FOLDER, LIBRARY_FOLDER, RUNTIME_FOLDER
from truewheel.util.cache import remove_tree
from truewheel.util.pieces import assemble

# Globs, in which `*` matches `/` too. A file is kept if it matches one of the first, and none of the second.
_KEPT: dict[Layout, str] = {
    "linux-python": "bin/python bin/python3 bin/python3.* lib/* include/python* share/zoneinfo/* ssl/*",
    "windows-python": "*.dll python*.exe venv*.exe DLLs/* Lib/* include/* libs/* tcl/* Library/lib/t[ck]*"
    " share/zoneinfo/*",
    "sysroot": "lib/lib*.so.* *-conda-linux-gnu/lib/lib*.so.* */sysroot/lib64/*.so* */sysroot/*lib64/gconv/*",
    "program": "bin/uv bin/qemu-* lib/lib*.so.*",
    "compiler": "bin/* lib/gcc/* lib/lib*.so* libexec/* *-*-*/bin/* *-*-*/lib/* *-mingw32/sysroot/* Library/bin/*.dll"
    " share/licenses/* info/licenses/*",
    "glibc": "*/sysroot/lib */sysroot/lib64/* */sysroot/usr/lib */sysroot/usr/lib64/* */sysroot/usr/include/*",
    "musl": "lib/zig/libc/musl/* lib/zig/libc/include/x86_64-linux-musl/* lib/zig/libc/include/generic-musl/*"
    " lib/zig/libc/include/x86-linux-any/* lib/zig/libc/include/any-linux-any/*",
    "rust": "bin/cargo bin/rustc lib/*",
}
_UNUSED_PYTHON = "*/test/* */idlelib/* */turtledemo/* */demos/* *.opt-[12].pyc"
_DROPPED: dict[Layout, str] = {
    "linux-python": f"{_UNUSED_PYTHON} *.a *.o bin/*-config bin/python3.*t lib/libpython* lib/pkgconfig/* lib/cmake/*"
    " lib/terminfo lib/terminfo/* lib/libncurses++*",
    # python.org's Python has no C++ or OpenMP runtime. Under Wine, _wmi hangs, and `platform` does without it.
    "windows-python": f"{_UNUSED_PYTHON} *.pdb *msvcp140* *concrt140* *vcomp140* *vcamp140* *vccorlib140*"
    " Library/bin/vcruntime* DLLs/_wmi.*",
    "sysroot": "lib/lib*san.so.* lib/libgfortran* lib/libgio-* lib/libgirepository-* */lib64/audit/* *.py",
    "program": "lib/libgio-* lib/libgirepository-*",
    # conda's `specs` put the compiler's own folder on every run path. libz and libzstd are the linker's own.
    "compiler": "*/specs */plugin/* */cc1obj* *-lto-dump *-gcov* *san.so* lib/libz.so lib/libzstd.so bin/*zstd*",
    "glibc": "*/gconv/* */locale/* */audit/*",
    "musl": "*/musl/src/*.c",
    "rust": "lib/rustlib/*/bin/wasm-* lib/rustlib/*_rt.*san.a",
}

# The subfolder for libraries that only their neighbours may find. It has to fit in their run paths, so it is short.
_PRIVATE = "_"
_RUNTIME_LIBRARY = re.compile(r"lib(stdc\+\+|gcc_s(_seh)?|gomp|atomic|quadmath|winpthread)(\.so\.\d+|-\d+\.dll)")
# A run path, with the room that conda left when it shortened the one from the build.
_RUN_PATH = re.compile(rb"(?<=\0)\$ORIGIN/[^\0]*\0[\0X]?")


def file_filter(layout: Layout) -> Callable[[str], bool]:
    """Return a function that says whether a package's file is kept."""
    kept, dropped = (re.compile("|".join(map(translate, globs[layout].split()))) for globs in (_KEPT, _DROPPED))
    return lambda name: bool(kept.match(name)) and not dropped.match(name)


def arrange(bundle: Bundle, root: Path) -> None:
    """Rearrange a bundle's files, once all of its packages are in `root`."""
    if bundle.layout == "linux-python":
        _arrange_linux_python(root)
    elif bundle.layout == "windows-python":
        _arrange_windows_python(root)
    elif bundle.layout == "sysroot":
        _arrange_sysroot(bundle, root)
    elif bundle.layout == "compiler":
        _collect_runtime(root)
    elif bundle.layout == "glibc":
        next(root.glob("*/sysroot")).rename(root / "sysroot")


def _arrange_linux_python(root: Path) -> None:
    modules = root.glob("lib/python*/lib-dynload/*.so")
    needed = {need.name for module in modules for image in read_images(module.read_bytes()) for need in image.needs}
    for path in root.glob("lib/*.so"):
        if path.is_symlink() and path.name not in needed:  # A name for the linker.
            path.unlink()
    # `ctypes.CDLL("libsqlite3.so.0")` searches the run path of _ctypes, which must therefore lead to libffi alone.
    for module in root.glob("lib/python*/lib-dynload/_ctypes.*.so"):
        private = module.with_name(_PRIVATE)
        if not private.exists():  # conda gives the standard library's folder a second name.
            private.mkdir()
            for library in root.glob("lib/libffi.so.*"):
                (private / library.name).symlink_to(f"../../../{library.name}")
            _search_private_folder(module)
    for executable in root.glob("bin/python*"):
        if not executable.is_symlink():
            _take_streams_from_libc(executable)


def _take_streams_from_libc(executable: Path) -> None:
    """Keep a program from defining the standard streams, of which it holds copies.

    When glibc 2.17's loader is run as a command, it takes a position-independent program for a library, and fills each
    copy from the program's own definition, which is null.
    """
    if layout := read_layout(executable.read_bytes()):
        with executable.open("r+b") as file:
            for offset, content in undefine_symbols(layout, ("stdin", "stdout", "stderr")).items():
                file.seek(offset)
                file.write(content)


def _arrange_windows_python(root: Path) -> None:
    """Put the DLLs that the standard library needs beside its modules, as python.org does."""
    for library in root.glob("Library/bin/*.dll"):
        library.replace(root / "DLLs" / library.name)


def _arrange_sysroot(bundle: Bundle, root: Path) -> None:
    public = root / LIBRARY_FOLDER
    (public / _PRIVATE).mkdir(parents=True)
    glibc, cross_gcc, others = list(root.glob("*/sysroot/lib64")), list(root.glob("*-linux-gnu/lib")), root / "lib"
    for name in bundle.libraries:
        source = next((folder / name for folder in (*glibc, *cross_gcc, others) if (folder / name).exists()), None)
        if source is None:
            raise problem("fetch", bundle.title, f"has no {name}", "Report this: the pinned packages should have it.")
        shutil.copy2(source, public / name)
        if source.parent == others:
            _search_private_folder(public / name)
    for library in others.iterdir():
        if re.fullmatch(r".*\.so\.\d+", library.name) and library.name not in bundle.libraries and library.exists():
            shutil.copy2(library, public / _PRIVATE / library.name)
    for gconv in list(root.glob("*/sysroot/**/gconv")):
        gconv.rename(root / GCONV_FOLDER)
    for folder in (others, *root.glob("*-linux-gnu")):
        remove_tree(folder)
    # For `qemu -L`, which takes a path from here if it is here: the loader's other folder, and not the host's cache.
    (root / "lib").symlink_to(LIBRARY_FOLDER)
    (root / "etc").mkdir(exist_ok=True)
    (root / "etc/ld.so.cache").touch()


def _collect_runtime(root: Path) -> None:
    """Copy a compiler's shared libraries into one folder, without the debug information that is most of their size."""
    (root / RUNTIME_FOLDER).mkdir()
    # The later wins: in a cross compiler, lib/ is for the host.
    for folder in ("lib", "lib/gcc/*/*", "*-mingw32/lib", "Library/bin"):
        for library in root.glob(f"{folder}/lib*"):
            if _RUNTIME_LIBRARY.fullmatch(library.name):
                content = library.read_bytes()
                (root / RUNTIME_FOLDER / library.name).write_bytes(
                    assemble(content, strip(content, keep_symbols=False))
                )


def _search_private_folder(binary: Path) -> None:
    """Make the private subfolder the whole of an ELF file's run path, if it has one that is relative to itself."""
    content = binary.read_bytes()
    run_path = f"$ORIGIN/{_PRIVATE}\0".encode()
    if (match := _RUN_PATH.search(content)) and len(match[0]) >= len(run_path):
        with binary.open("r+b") as file:
            file.seek(match.start())
            file.write(run_path)
