"""One function for each benchmark. Its docstring is the heading that is printed."""

import compileall
import os
import shlex
import shutil
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import truewheel.loader
from benchmarks import workloads
from benchmarks.cross import cross_build
from benchmarks.measure import compare, in_turns, measure, show
from support import wheels
from support.elf import ElfWorkshop
from support.indexes import pypiserver
from support.macho import cctools_path
from support.rigs import run

PUBLISHED = ("scipy==1.18.1", "pyarrow==27.0.0")
NO_CACHE = {"TRUEWHEEL_COMPRESSION_CACHE": "0", "TRUEWHEEL_CACHE_DIR": "{out}/cache"}


def startup():
    """truewheel --version"""
    bare = show("python -c pass", measure(sys.executable, "-c", "pass", runs=31))
    ours = show("truewheel --version", measure("truewheel", "--version", runs=31))
    print(f"  => {ours.seconds / bare.seconds:.2f}x a bare interpreter")


def repair(*arguments, runs=5, cache="{out}/cache"):
    """Measure `truewheel repair`, by default with an empty cache."""
    return measure("truewheel", "repair", *arguments, "-w", "{out}", runs=runs, env={"TRUEWHEEL_CACHE_DIR": cache})


def repair_linux():
    """Repair cvdemo, as one wheel and as a release for five Pythons"""
    wheel, (first, *others) = workloads.cvdemo(), workloads.cvdemo_release()
    with tempfile.TemporaryDirectory() as warm:
        repair(first, runs=1, cache=warm)
        ours, five, later, backported = in_turns(
            lambda: repair(wheel, runs=1),
            lambda: repair(first, *others, runs=1),
            lambda: repair(others[0], runs=1, cache=warm),
            lambda: repair(wheel, "--backport", "--support", "glibc=2.28", runs=1),
            runs=15,
        )
    peer = measure("auditwheel", "repair", wheel, "-w", "{out}", runs=3)
    compare(ours, {"auditwheel": peer})
    # These differ by less than single runs do, so they take many turns.
    cached, uncached, released = in_turns(
        lambda: repair(wheel, runs=1),
        lambda: measure("truewheel", "repair", wheel, "-w", "{out}", runs=1, env=NO_CACHE),
        lambda: measure(*workloads.first_release(), "repair", wheel, "-w", "{out}", runs=1),
        runs=61,
    )
    compare(cached, {"the first release": released})
    print("With the compression cache off, as the first release had none:")
    compare(uncached, {"the first release": released})
    print("Five wheels in one call, with an empty cache:")
    compare(five, {"auditwheel": measure("auditwheel", "repair", first, *others, "-w", "{out}", runs=1)})
    print(f"  => {five.seconds / ours.seconds:.2f}x the time of one")
    show("another Python, with a warm cache", later)
    print(f"  => {later.seconds / ours.seconds:.2f}x the time of the first")
    print("With a backport to glibc 2.28, which auditwheel does not do:")
    compare(backported, {"auditwheel": peer})
    for jobs in sorted({1, 2, os.cpu_count()}):
        show(f"truewheel -j {jobs}", repair(wheel, "-j", jobs))


def repair_windows():
    """Repair a Windows wheel over FFmpeg"""
    wheel = workloads.ffmpeg_for_windows()
    libraries = workloads.libraries_of(wheel)
    ours = repair(wheel, "-L", libraries)
    compare(
        ours, {"delvewheel": measure("delvewheel", "repair", wheel, "--add-path", libraries, "-w", "{out}", runs=3)}
    )


def repair_macos():
    """Repair a macOS wheel over FFmpeg"""
    wheel = workloads.ffmpeg_for_macos()
    ours = repair(wheel)
    peers = {
        "delocate": measure("delocate-wheel", wheel, "-w", "{out}", env=cctools_path(), runs=1),
        "repairwheel": measure(
            workloads.repairwheel(), wheel, "-l", workloads.libraries_of(wheel), "-o", "{out}", runs=3
        ),
    }
    compare(ours, peers)


def show_published():
    """Show published wheels"""
    for requirement in PUBLISHED:
        wheel = workloads.published(requirement)
        print(f" {requirement}")
        ours, peer = in_turns(
            partial(measure, "truewheel", "show", wheel, runs=3),
            partial(measure, "auditwheel", "show", wheel, runs=1),
            runs=3,
        )
        compare(ours, {"auditwheel": peer})


def check_published():
    """Check published wheels"""
    for requirement in PUBLISHED:
        wheel = workloads.published(requirement)
        print(f" {requirement}")
        ours, peers = in_turns(
            partial(measure, "truewheel", "check", wheel, "--for", "pypi", runs=3),
            partial(measure, "sh", "-c", 'auditwheel show "$0" && twine check "$0"', wheel, runs=1),
            runs=3,
        )
        compare(ours, {"auditwheel show + twine check": peers})


def diff():
    """Compare two published SciPy wheels"""
    old, new = workloads.published("scipy==1.17.1"), workloads.published(PUBLISHED[0])
    shown, compared = in_turns(
        lambda: measure("truewheel", "show", new, runs=1),
        lambda: measure("truewheel", "diff", old, new, runs=1),
        runs=9,
    )
    show("truewheel show", shown)
    show("truewheel diff", compared)
    print(f"  => {compared.seconds / shown.seconds:.2f}x the time of one show")


def verify_small():
    """Verify a small wheel"""
    wheel = workloads.small()
    by_hand = '"$0" -m venv env && env/bin/pip install --quiet --no-index "$1" && env/bin/python -c "import pkg._ext"'
    peers = measure("sh", "-c", by_hand, sys.executable, wheel, runs=3)
    ours = measure("truewheel", "verify", wheel, runs=11)
    compare(ours, {"venv + pip install + import": peers})
    compare(ours, {"the first release": measure(*workloads.first_release(), "verify", wheel, runs=11)})
    oldest = show("truewheel --oldest", measure("truewheel", "verify", "--oldest", wheel))
    print(f"  => --oldest takes {oldest.seconds / ours.seconds:.1f}x as long")


def verify_pandas():
    """Verify pandas"""
    wheel = workloads.published("pandas==2.3.3", "manylinux_2_28_x86_64", "{}.{}".format(*sys.version_info))
    ours = measure("truewheel", "verify", wheel, runs=3)
    compare(ours, {"the first release": measure(*workloads.first_release(), "verify", wheel, runs=1)})


def one_library():
    """Repair a wheel that is one huge library"""
    for megabytes, jobs in ((250, os.cpu_count()), (1000, os.cpu_count()), (1000, 1)):
        wheel = workloads.one_library(megabytes)
        show(f"{megabytes} MB, -j {jobs}", repair(wheel, "-L", workloads.libraries_of(wheel), "-j", jobs, runs=1))


def scale():
    """Repair at the usual size and at ten times that"""
    axes = {
        "libraries": (workloads.many_libraries, 125),
        "members": (workloads.many_members, 5000),
        "MB": (workloads.large_wheel, 200),
    }
    for unit, (make, usual) in axes.items():
        small, large = (
            show(f"{size:,} {unit}", repair(make(size), "-L", workloads.libraries_of(make(size)), runs=3))
            for size in (usual, 10 * usual)
        )
        print(f"  => {large.seconds / small.seconds:.1f}x the time, {large.peak_mb / small.peak_mb:.1f}x the memory")


def scale_check():
    """Check at a large size and at ten times that"""
    axes = {"extensions": (workloads.many_extensions, 250), "faulty libraries": (workloads.many_undefined, 500)}
    for unit, (make, usual) in axes.items():
        small, large = (
            show(f"{size:,} {unit}", measure("truewheel", "check", make(size), runs=3, statuses=(0, 1)))
            for size in (usual, 10 * usual)
        )
        print(f"  => {large.seconds / small.seconds:.1f}x the time, {large.peak_mb / small.peak_mb:.1f}x the memory")


def show_torch():
    """Show the published torch wheel"""
    wheel = workloads.published("torch==2.8.0")
    # Its CUDA libraries come from other wheels, so both tools find some missing.
    ours = measure("truewheel", "show", wheel, runs=3, statuses=(0, 1))
    compare(ours, {"auditwheel": measure("auditwheel", "show", wheel, runs=1, statuses=(0, 1))})


def publish():
    """Publish to a pypiserver on loopback that holds an older release"""

    files = workloads.release()

    def to_a_fresh_index(*command, cache="{out}"):
        with tempfile.TemporaryDirectory() as folder, pypiserver(Path(folder)) as url:
            for file in files:
                wheels.pack(folder, {}, file.stem.split("-", 2)[2], name="pillow", version="1.0")
            access = ("--repository-url", url, "-u", "user", "-p", "password")
            return measure(*command, *access, runs=1, env={"TRUEWHEEL_CACHE_DIR": cache})

    print(f" {len(files)} files, {sum(file.stat().st_size for file in files) / 1e6:.0f} MB")
    with_check = ("sh", "-c", f'twine check --strict {shlex.join(map(str, files))} && twine upload "$@"', "sh")
    tools = (("truewheel", "publish"), with_check, ("twine", "upload"))
    with tempfile.TemporaryDirectory() as cache:
        run("truewheel", "check", *files, env={"TRUEWHEEL_CACHE_DIR": cache})
        ours, checked, bare, again = in_turns(
            *(partial(to_a_fresh_index, *tool, *files) for tool in tools),
            partial(to_a_fresh_index, *tools[0], *files, cache=cache),
            runs=9,
        )
    compare(ours, {"twine check + twine upload": checked})
    compare(ours, {"twine upload, with no check": bare})
    print("After `truewheel check` or `build` on this machine:")
    compare(again, {"twine upload, with no check": bare})
    show(
        "one wheel of 1 GB",
        to_a_fresh_index("truewheel", "publish", "--external", "libdep.so", workloads.large_wheel(1000)),
    )


def loader():
    """What the copied loader adds to a good import"""
    with tempfile.TemporaryDirectory() as folder:
        shop = ElfWorkshop(folder)
        library = shop.library("Sdk", 'const char *version(void) { return "1.0"; }', folder=Path(folder, "pkg"))
        Path(folder, "pkg/Sdk.pkg.truewheel").write_text("version=1.0\n")
        compileall.compile_file(shutil.copy(truewheel.loader.__file__, Path(folder, "pkg")), quiet=1)
        timed = "import ctypes, pkg, time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
        ways = (
            f"ctypes.CDLL('{library}')",
            "from pkg.loader import load; load('Sdk', 'pkg', version_function='version')",
        )
        plain, ours = (
            statistics.median(float(run(sys.executable, "-c", timed.format(way), cwd=folder).stdout) for _ in range(31))
            for way in ways
        )
    print(f"  => {1000 * ours:.1f} ms, against {1000 * plain:.1f} ms for ctypes.CDLL alone")


ALL = (
    *(startup, repair_linux, repair_windows, repair_macos, show_published, check_published, verify_small),
    *(verify_pandas, diff, publish, loader, one_library, scale, scale_check, show_torch, cross_build),
)
