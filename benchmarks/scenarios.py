"""One function for each benchmark. Its docstring is the heading that is printed."""

import os
import sys

from benchmarks import workloads
from benchmarks.measure import compare, measure, show
from support.macho import cctools_path

PUBLISHED = ("scipy==1.18.1", "pyarrow==27.0.0")


def startup():
    """truewheel --version"""
    bare = show("python -c pass", measure(sys.executable, "-c", "pass", runs=31))
    ours = show("truewheel --version", measure("truewheel", "--version", runs=31))
    print(f"  => {ours.seconds / bare.seconds:.2f}x a bare interpreter")


def repair_linux():
    """Repair cvdemo"""
    wheel = workloads.cvdemo()
    ours = measure("truewheel", "repair", wheel, "-w", "{out}", runs=9)
    compare(ours, {"auditwheel": measure("auditwheel", "repair", wheel, "-w", "{out}", runs=3)})
    for jobs in sorted({1, 2, os.cpu_count()}):
        show(f"truewheel -j {jobs}", measure("truewheel", "repair", wheel, "-w", "{out}", "-j", jobs))


def repair_windows():
    """Repair a Windows wheel over FFmpeg"""
    wheel = workloads.ffmpeg_for_windows()
    libraries = workloads.libraries_of(wheel)
    ours = measure("truewheel", "repair", wheel, "-L", libraries, "-w", "{out}")
    compare(
        ours, {"delvewheel": measure("delvewheel", "repair", wheel, "--add-path", libraries, "-w", "{out}", runs=3)}
    )


def repair_macos():
    """Repair a macOS wheel over FFmpeg"""
    wheel = workloads.ffmpeg_for_macos()
    ours = measure("truewheel", "repair", wheel, "-w", "{out}")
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
        compare(measure("truewheel", "show", wheel), {"auditwheel": measure("auditwheel", "show", wheel, runs=1)})


def check_published():
    """Check published wheels"""
    for requirement in PUBLISHED:
        wheel = workloads.published(requirement)
        print(f" {requirement}")
        peers = measure("sh", "-c", 'auditwheel show "$0" && twine check "$0"', wheel, runs=1)
        compare(measure("truewheel", "check", wheel, "--for", "pypi"), {"auditwheel show + twine check": peers})


def verify_small():
    """Verify a small wheel"""
    wheel = workloads.small()
    by_hand = '"$0" -m venv env && env/bin/pip install --quiet --no-index "$1" && env/bin/python -c "import pkg._ext"'
    peers = measure("sh", "-c", by_hand, sys.executable, wheel, runs=3)
    compare(measure("truewheel", "verify", wheel), {"venv + pip install + import": peers})


def one_library():
    """Repair a wheel that is one huge library"""
    for megabytes, jobs in ((250, os.cpu_count()), (1000, os.cpu_count()), (1000, 1)):
        wheel = workloads.one_library(megabytes)
        command = ("truewheel", "repair", wheel, "-L", workloads.libraries_of(wheel), "-w", "{out}", "-j", jobs)
        show(f"{megabytes} MB, -j {jobs}", measure(*command, runs=1))


ALL = (startup, repair_linux, repair_windows, repair_macos, show_published, check_published, verify_small, one_library)
