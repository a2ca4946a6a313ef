"""The oldest Linux of a manylinux tag: its glibc's own loader starts a fetched Python, under QEMU for the CPU."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from truewheel import fetch
from truewheel.commands.verify.oldest.choice import Choice, UnavailableError
from truewheel.commands.verify.runtime import Runtime
from truewheel.commands.verify.seal import Contents, contents
from truewheel.platforms.host import host_target
from truewheel.platforms.linux.machine import LinuxMachine, glibc_floor, host_glibc
from truewheel.results import Unexamined
from truewheel.util import processes
from truewheel.util.versions import Version, dotted

# QEMU's models of the x86-64 levels. It cannot emulate the fourth. `check=off` keeps it from listing what it omits.
_X86_64_MODELS = {1: "qemu64", 2: "Nehalem", 3: "Haswell-noTSX,check=off"}
_DEFAULT_LEVEL = 2  # NumPy needs as much.
_FIRST_QEMU_WITH_AVX = (7, 2)
_ARM_MODEL = "cortex-a53"
_LDCONFIG_KINDS = {"x86_64": "libc6,x86-64", "aarch64": "libc6,AArch64"}


@dataclass(frozen=True)
class _Cpu:
    """The CPU to run on."""

    name: str = ""  # Empty for this machine's own.
    model: str = ""
    qemu: str | fetch.Program = ""
    not_examined: tuple[Unexamined, ...] = ()


def runtime(choice: Choice) -> Runtime:
    """Return the oldest glibc, Python and CPU that can be had for the wheel."""
    if sys.platform != "linux":
        raise UnavailableError("an old Linux can be run only on Linux", "Verify it there.")
    floor = glibc_floor(choice.wheel.name.platforms) or choice.settings.support.get("glibc")
    if not floor and choice.wheel.name.platforms != ("any",):
        raise UnavailableError("its tag promises no glibc", "Run `truewheel repair` first, which gives it one.")
    floor = floor or (2, 17)
    pythons = choice.pythons(LinuxMachine(choice.system, choice.arch, floor))
    cpu, installer = _choose_cpu(choice), choice.installer()
    glibcs = _glibcs(choice, floor)
    pairs = [(python, glibc) for python, glibc in product(pythons, glibcs) if glibc >= python.glibc]
    if not pairs:
        raise UnavailableError(f"no glibc {dotted(floor)} or later can be fetched", "Verify it on such a machine.")
    usable = (
        (python, glibc)
        for python, glibc in pairs
        if not choice.lacks_wheels(installer, python, LinuxMachine(choice.system, choice.arch, glibc))
    )
    python, glibc = next(usable, pairs[0])
    sysroot = glibcs[glibc]

    programs = [cpu.qemu] if isinstance(cpu.qemu, fetch.Program) else []
    bundles = [part.bundle for part in (python, *programs, sysroot) if part]
    roots = dict(zip(bundles, fetch.fetch(bundles, choice.progress), strict=True))
    shown = Contents(shown=[str(path) for path in (*roots.values(), *choice.external_folders)])
    runner: list[str] = []
    variables = {}
    if cpu.qemu:
        qemu = cpu.qemu if isinstance(cpu.qemu, str) else str(roots[cpu.qemu.bundle] / cpu.qemu.executable)
        runner += [qemu, "-cpu", cpu.model]
        shown |= contents.program(qemu, ["libgcc_s.so.1"])  # glibc opens that when a thread exits.
    program_runner = tuple(runner)
    if sysroot:
        root = roots[sysroot.bundle]
        # A program that its loader starts as a command cannot find itself, so QEMU is shown the way to the loader.
        program_runner += ("-L", str(root)) if cpu.qemu else ()
        runner += _loader_command(root, sysroot, choice.external_folders)
        shown |= _ldconfig([root / sysroot.library_folder, *choice.external_folders], choice.arch)
        # An old glibc aborts on this machine's locale files, and has no C.UTF-8.
        variables = {"LC_ALL": "C", "PYTHONUTF8": "1", "GCONV_PATH": str(root / sysroot.gconv_folder)}
    else:
        runner.append(contents.loader_of("/bin/sh") or "")
    machine = LinuxMachine(choice.system, choice.arch, glibc)
    return Runtime(
        str(roots[python.bundle] / python.executable),
        tuple(runner),
        is_oldest=True,
        variables=variables,
        cpu=cpu.name,
        program_runner=program_runner,
        contents=shown,
        has_own_libraries=bool(sysroot),
        installer=installer,
        not_examined=(
            *_older_glibc(choice, floor, glibc, is_nearest=(python, glibc) in pairs[:1] or glibc == min(glibcs)),
            *choice.older_pythons(python, machine),
            *cpu.not_examined,
        ),
    )


def _glibcs(choice: Choice, floor: Version) -> dict[Version, fetch.Sysroot | None]:
    """Return the versions from `floor` up that there are, oldest first. This machine's own has no sysroot."""
    own = host_glibc() if choice.arch == host_target().arch else None
    found: dict[Version, fetch.Sysroot | None] = {own: None} if own else {}
    found |= {sysroot.glibc: sysroot for sysroot in fetch.sysroots(choice.arch)}
    return {glibc: found[glibc] for glibc in sorted(found) if glibc >= floor}


def _older_glibc(choice: Choice, floor: Version, glibc: Version, *, is_nearest: bool) -> Iterator[Unexamined]:
    if glibc > floor and choice.has_binaries:
        why = "is the nearest that can be had" if is_nearest else "is the oldest that its dependencies have wheels for"
        yield Unexamined(f"glibc {dotted(floor)}", f"{dotted(glibc)} {why}")


def _choose_cpu(choice: Choice) -> _Cpu:
    is_native = choice.arch == host_target().arch
    if is_native and not choice.has_binaries:
        return _Cpu()
    installed = shutil.which(f"qemu-{choice.arch}") or shutil.which(f"qemu-{choice.arch}-static")
    qemu = fetch.qemu(choice.arch) or installed
    name, model, level = "armv8.0", _ARM_MODEL, 0
    if choice.arch == "x86_64":
        recorded = choice.wheel.manifest.cpu_level
        level = choice.settings.support.get("cpu", (recorded if recorded > 1 else _DEFAULT_LEVEL,))[0]
        name, model = f"x86-64-v{level}", _X86_64_MODELS.get(level, "")
    why = ""
    if not model:
        why = "QEMU cannot emulate it"
    elif not qemu:
        why = f"that takes `qemu-{choice.arch}`, which Debian's package `qemu-user` has"
    elif level == 3 and isinstance(qemu, str) and _qemu_version(qemu) < _FIRST_QEMU_WITH_AVX:
        why = f"that takes QEMU {dotted(_FIRST_QEMU_WITH_AVX)} or later"
    else:
        return _Cpu(name, model, qemu)
    own = LinuxMachine(choice.system, choice.arch).native_cpu()
    if not is_native or (level and own < name):
        raise UnavailableError(f"this machine is no {name}, and {why}", "Verify it on such a machine.")
    return _Cpu(not_examined=(Unexamined(f"an {name} CPU", why),) if own != name else ())


def _qemu_version(qemu: str) -> Version:
    output = processes.run([qemu, "--version"], env=processes.child_environment(), cwd=Path("/")).output
    return tuple(map(int, re.findall(r"\d+", output.partition("version")[2])[:2]))


def _loader_command(root: Path, sysroot: fetch.Sysroot, external_folders: Sequence[Path]) -> list[str]:
    folders = os.pathsep.join(map(str, [root / sysroot.library_folder, *external_folders]))
    return [str(root / sysroot.loader), "--inhibit-cache", "--library-path", folders]


def _ldconfig(folders: Sequence[Path], arch: str) -> Contents:
    libraries = [path for folder in folders for path in sorted(folder.glob("lib*.so*"))]
    return contents.ldconfig(contents.CacheEntry(path.name, _LDCONFIG_KINDS[arch], str(path)) for path in libraries)
