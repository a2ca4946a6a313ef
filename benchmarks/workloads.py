"""The benchmarks' inputs, built or downloaded once into build/bench."""

import functools
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

from support import sources, wheels
from support.elf import ElfWorkshop
from support.rigs import REPOSITORY

WORK = REPOSITORY / "build" / "bench"


def cached(make):
    """`make(folder, *arguments)` leaves one wheel in the folder, and its libraries in build/lib below that."""

    @functools.wraps(make)
    def get(*arguments):
        folder = WORK / "-".join([make.__name__, *map(str, arguments)])
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder, *arguments)
            (folder / "done").touch()
        return next(folder.glob("*.whl"))

    return get


def libraries_of(wheel):
    return wheel.parent / "build" / "lib"


@cached
def cvdemo(folder):
    subprocess.run([REPOSITORY / "examples/cvdemo/make-wheel", folder], check=True, stdout=subprocess.DEVNULL)


@cached
def published(folder, requirement):
    platforms = ["--platform=manylinux_2_28_x86_64", "--platform=manylinux2014_x86_64"]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.12", *platforms]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, "--dest", folder, requirement], check=True)


@cached
def one_library(folder, megabytes):
    """Its filler is the system's own libraries, so that it compresses as real code does."""
    shop = ElfWorkshop(folder)
    filler = shop.build / "filler"
    real = [path for path in sorted(Path("/usr/lib").glob("*-linux-gnu/*.so.*")) if not path.is_symlink()]
    with filler.open("wb") as file:
        for path in itertools.takewhile(lambda _: file.tell() < megabytes * 10**6, itertools.cycle(real)):
            file.write(path.read_bytes())
        file.truncate(megabytes * 10**6)
    data = shop.source(f'.section .rodata\n.incbin "{filler}"\n.section .note.GNU-stack,"",@progbits\n', ".s")
    shop.library("dep", sources.function("dep"), data)
    filler.unlink()
    wheels.pack(folder, {"pkg/_ext.so": shop.extension()}, shop.default_tag)
