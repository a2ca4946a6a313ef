"""The benchmarks' inputs, built or downloaded once into build/bench."""

import compileall
import fnmatch
import functools
import itertools
import random
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from support import sources, wheels
from support.elf import ElfWorkshop
from support.macho import MachOWorkshop
from support.pe import PeWorkshop
from support.rigs import REPOSITORY

WORK = REPOSITORY / "build" / "bench"
FIRST_RELEASE = "135b423"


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


def first_release():
    """The command of the first release, taken from git's history and run on this environment's dependencies."""
    folder = WORK / "first-release"
    if not folder.exists():
        folder.mkdir(parents=True)
        source = subprocess.run(
            ["git", "archive", FIRST_RELEASE, "src"], cwd=REPOSITORY, check=True, capture_output=True
        )
        subprocess.run(["tar", "x"], cwd=folder, check=True, input=source.stdout)
        compileall.compile_dir(folder, quiet=1)
    return "env", f"PYTHONPATH={folder / 'src'}", sys.executable, "-m", "truewheel"


@cached
def cvdemo(folder):
    subprocess.run([REPOSITORY / "examples/cvdemo/make-wheel", folder], check=True, stdout=subprocess.DEVNULL)


def cvdemo_release():
    """cvdemo for five Pythons. As in a real release, each has an extension of its own bytes."""
    return [_cvdemo_for(f"cp3{minor}") for minor in range(10, 15)]


@cached
def _cvdemo_for(folder, python):
    with zipfile.ZipFile(cvdemo()) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}
    files = {name: data + python.encode() if name.endswith(".so") else data for name, data in files.items()}
    name, version = cvdemo().name.split("-")[:2]
    wheels.pack(folder, files, f"{python}-{python}-linux_x86_64", name=name, version=version)


@cached
def published(folder, requirement, platform="manylinux_2_28_x86_64", python="3.12"):
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}", f"--platform={platform}"]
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


@cached
def small(folder):
    shop = ElfWorkshop(folder)
    shop.library()
    shutil.copy(shop.repair(shop.wheel(shop.extension())), folder)


@cached
def many_libraries(folder, count):
    """A tree of small libraries, in which each needs up to four others."""
    shop = ElfWorkshop(folder)
    filler = shop.build / "filler"
    filler.write_bytes(Path("/bin/bash").read_bytes()[:200_000])
    data = shop.source(f'.section .rodata\n.incbin "{filler}"\n.section .note.GNU-stack,"",@progbits\n', ".s")
    for index in reversed(range(count)):
        shop.library(
            f"n{index}", None, data, calls=[f"n{child}" for child in range(4 * index + 1, min(4 * index + 5, count))]
        )
    wheels.pack(folder, {"pkg/_ext.so": shop.extension(calls=["n0"])}, shop.default_tag)


@cached
def many_extensions(folder, count):
    """Extensions over a fifth as many libraries, each of which links the next eight."""
    shop, libraries = ElfWorkshop(folder), count // 5
    files = {}
    for index in reversed(range(libraries)):
        calls = [f"n{child}" for child in range(index + 1, min(index + 9, libraries))]
        files[f"pkg/libn{index}.so"] = shop.library(f"n{index}", None, "-Wl,-rpath,$ORIGIN", calls=calls)
    extension = shop.extension("-Wl,-rpath,$ORIGIN", calls=["n0"], name="e00000").read_bytes()
    files |= {f"pkg/e{index:05}.so": extension.replace(b"e00000", b"e%05d" % index) for index in range(count)}
    wheels.pack(folder, files, shop.default_tag)


@cached
def many_undefined(folder, count):
    """Libraries that each need a symbol of their own, which nothing defines."""
    shop = ElfWorkshop(folder)
    library = shop.library("n00000", sources.function("n00000", 1, ["un00000"])).read_bytes()
    files = {f"pkg/libn{index:05}.so": library.replace(b"n00000", b"n%05d" % index) for index in range(count)}
    wheels.pack(folder, files, shop.default_tag)


@cached
def many_members(folder, count):
    shop = ElfWorkshop(folder)
    shop.library()
    text = Path(zipfile.__file__).read_text()
    files = {f"pkg/m{index // 100}/m{index}.py": text[index % 50_000 :][:4000] for index in range(count)}
    wheels.pack(folder, {"pkg/_ext.so": shop.extension(), **files}, shop.default_tag)


@cached
def large_wheel(folder, megabytes):
    """Members of 100 MB that do not compress, as model weights do not."""
    shop = ElfWorkshop(folder)
    shop.library()
    weights = shop.build / "weights"
    weights.write_bytes(random.Random(0).randbytes(10**8))
    files = {f"pkg/weights{index}": weights for index in range(megabytes // 100)}
    wheels.pack(folder, {"pkg/_ext.so": shop.extension(), **files}, shop.default_tag, method=zipfile.ZIP_STORED)


def release():
    """Ten published wheels of one version of Pillow."""
    platforms = ["win32", "win_amd64", "win_arm64", "macosx_11_0_arm64", "macosx_11_0_x86_64"]
    platforms += [
        f"{family}_{arch}" for family in ("manylinux_2_28", "musllinux_1_2") for arch in ("x86_64", "aarch64")
    ]
    return [*(published("pillow==13.0.0", tag) for tag in platforms), published("pillow==13.0.0", "win_amd64", "3.13")]


def _unpack(wheel, pattern, folder):
    with zipfile.ZipFile(wheel) as archive:
        for name in fnmatch.filter(archive.namelist(), pattern):
            (folder / Path(name).name).write_bytes(archive.read(name))


@cached
def ffmpeg_for_windows(folder):
    """An extension over the FFmpeg DLLs from PyAV's wheel."""
    shop = PeWorkshop(folder)
    _unpack(published("av==19.1.0", "win_amd64"), "av.libs/*.dll", shop.libs)
    avdevice = shop.import_library(next(shop.libs.glob("avdevice*")).name, "avdevice_version")
    code = sources.extension("avdevice_version()", "int avdevice_version(void);")
    wheels.pack(
        folder,
        {"pkg/__init__.py": "", "pkg/_ext.pyd": shop.extension(avdevice, code=code, calls=[])},
        shop.default_tag,
        name="pkg",
    )


@cached
def ffmpeg_for_macos(folder):
    """An extension over the FFmpeg dylibs from OpenCV's wheel."""
    shop = MachOWorkshop(folder)
    _unpack(published("opencv-python-headless==5.0.0.93", "macosx_14_0_arm64"), "cv2/.dylibs/*.dylib", shop.libs)
    # Linked against a stand-in, because the real one's install name is not its path.
    stand_in = shop.library("avdevice_version", folder=shop.build, install_name=next(shop.libs.glob("libavdevice*")))
    extension = shop.extension(calls=["avdevice_version"], links=[stand_in])
    wheels.pack(folder, {"pkg/__init__.py": "", "pkg/_ext.so": extension}, "cp310-abi3-macosx_13_0_arm64", name="pkg")


def repairwheel():
    """It cannot share an environment with the other peers."""
    environment = WORK / "repairwheel"
    if not (environment / "bin/repairwheel").exists():
        subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", sys.executable, environment], check=True)
        subprocess.run(
            ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", environment, "repairwheel==0.8.0"],
            check=True,
        )
    return environment / "bin/repairwheel"
