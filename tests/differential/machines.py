"""The oracle: installs a wheel on a machine, loads all of it with the real loader, and calls it.

A user's machine has Python, the system libraries that the tag promises, and nothing of the build machine.
"""

import ast
import functools
import os
import re
import runpy
import shutil
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from differential import sources, tools
from differential.project import answer, installed_folder, module, names, symbol, triplet
from differential.traits import TRAITS
from support import pe
from support.glibcs import pinned
from support.rigs import rig

NEWEST_GLIBC = 36  # Debian 12's.
_GLIBCS = (17, 28, NEWEST_GLIBC)
_PROMISED = (
    "libc.so.6 libm.so.6 libdl.so.2 librt.so.1 libpthread.so.0 libutil.so.1 libgcc_s.so.1 libstdc++.so.6 libz.so.1"
)
_HOST_LIBRARIES = "/usr/lib/x86_64-linux-gnu"
_MUSL = "/lib/ld-musl-x86_64.so.1"
_DRIVER = Path(__file__).with_name("driver.py")
_WINDOWS_DRIVER = """\
import os, site, sys
folders = [os.add_dll_directory(folder) for folder in {folders!r}]
site.addsitedir({site!r})
loaded = [__import__(name, fromlist=["value"]) for name in {modules!r}]
print(*(module.value() for module in loaded))
"""


@dataclass(frozen=True)
class Machine:
    """A user's machine, by default one like the build machine."""

    glibc: int = NEWEST_GLIBC  # The minor version. It means nothing for musl and Windows.
    python: str = "3.11"
    is_build_machine: bool = False
    has_large_pages: bool = False
    has_old_cpu: bool = False
    has_decoys: bool = False

    def __str__(self):
        if self.is_build_machine:
            return "the build machine"
        differences = {
            f"glibc 2.{self.glibc}": self.glibc != NEWEST_GLIBC,
            f"Python {self.python}": self.python != "3.11",
            "64 KiB pages": self.has_large_pages,
            "no AVX": self.has_old_cpu,
            "decoys in LD_LIBRARY_PATH": self.has_decoys,
        }
        found = ", ".join(text for text, applies in differences.items() if applies)
        return f"a bare machine with {found}" if found else "a bare machine"


BUILD_MACHINE = Machine(is_build_machine=True)


def admitted(project, wheel):
    """Return the machines that a wheel's tags admit: one like the build machine, and the most unlike that there are."""
    python, _, platform = wheel.stem.split("-")[-3:]
    machines = [Machine()]
    if project.is_windows:
        return machines
    glibc = NEWEST_GLIBC
    floors = [int(minor) for minor in re.findall(r"manylinux_2_(\d+)", platform)]
    if floors and project.target == "musl":
        return []  # It links no C library at all, so nothing shows that it was meant for musl.
    if "musllinux" in platform and project.target != "musl":
        return []  # All of it was built for the wrong C library, and the tag says so.
    if floors:
        if min(floors) > NEWEST_GLIBC:
            return []
        glibc = next(minor for minor in _GLIBCS if minor >= min(floors))
    machines += [Machine(glibc, version) for version in (("3.11",) if python == "cp311" else ("3.8", "3.14"))]
    if project.target == "aarch64":
        # Not with the older glibc, on which every program crashes when QEMU has large pages.
        machines.append(Machine(has_large_pages=True))
    if any(TRAITS[name].group == "cpu" for binary in project.binaries for name in binary.traits):
        machines.append(Machine(has_old_cpu=True))
    return list(dict.fromkeys(machines))


def failures(built, wheel, machine):
    """Return what went wrong, by job, when all of the wheel was called on `machine`. A job is named for its entries."""
    project = built.project
    environment = Path(tempfile.mkdtemp(prefix="environment-", dir=built.folder))
    jobs = _jobs(project)
    try:
        for each in filter(None, (built.dependency, wheel)):
            _install(project, each, environment, machine.python)
    except FileExistsError:
        return dict.fromkeys(jobs, "two members are installed in one place")
    run = _run_on_windows if project.is_windows else _run_on_linux
    found = {}
    for (name, entries), (status, output) in zip(jobs.items(), run(built, environment, machine, jobs), strict=True):
        expected = [str(answer(project, entry)) for entry in entries]
        last_line = output.strip().rpartition("\n")[2]
        if status:
            found[name] = f"exit {status}: {last_line}"
        elif last_line.split()[-len(expected) :] != expected:
            found[name] = f"answers {last_line}, not {' '.join(expected)}"
    return {name: text.replace(str(environment), "ENV").replace(f"{built.folder}/", "") for name, text in found.items()}


def _jobs(project):
    """Return the entries to call in each process: each alone, since users may import any first, and then together."""
    jobs = {entry.name: [entry] for entry in project.entries}
    modules = [entry for entry in project.entries if entry.kind != "program"]
    if len(modules) > 1 or (modules and "c++-neighbour" in project.options):
        jobs["together"] = modules
    return jobs


def _install(project, wheel, environment, python):
    site = environment / installed_folder(project, "top", python)
    scripts = environment / installed_folder(project, "scripts")
    scheme = {"platlib": site, "purelib": site, "scripts": scripts, "data": environment, "headers": environment}
    folders = {key: str(folder) for key, folder in scheme.items()}
    with WheelFile.open(wheel) as source, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        source.validate_record()
        installer.install(source, SchemeDictionaryDestination(folders, str(scripts / "python"), "posix"), {})


def _installed(project, environment, machine, binary):
    return environment / installed_folder(project, binary.place, machine.python) / names(project, binary).opened


def _run_on_linux(built, environment, machine, jobs):
    project = built.project
    # Without a Python for the target, this machine's runs the driver and the launchers.
    has_python = project.target not in ("musl", "aarch64")
    (environment / "bin").mkdir(exist_ok=True)
    (environment / "bin/python").symlink_to(f"/python/bin/python{machine.python}")
    (environment / "pyvenv.cfg").write_text("home = /python/bin\ninclude-system-site-packages = false\n")
    variables = sources.plugin_variables(project, environment, machine.python)
    variables |= {"LD_LIBRARY_PATH": ":".join(map(str, _library_path(built, environment, machine)))}
    command = [tools.find("bwrap"), "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
    command += [*_system_mounts(built, machine), *_python_mounts(machine.python), *_mount(_DRIVER, "/driver.py")]
    builders = [built.root, rig("python-3.14")] if machine.is_build_machine else []
    for folder in (environment, built.folder_of("external"), *builders):
        command += ["--ro-bind-try", folder, folder]

    plan = []
    for name, entries in jobs.items():
        if entries[0].kind == "program":
            plan.append(("program", [str(_installed(project, environment, machine, entries[0]))]))
        elif not has_python:
            opened = [word for entry in entries for word in _loader_arguments(project, environment, machine, entry)]
            plan.append(("program", ["/loader", *opened]))
        elif name == "together" and "c++-neighbour" in project.options:
            _add_neighbour(built, environment / installed_folder(project, "top", machine.python))
            plan.append(("modules", ["neighbour", *map(module, entries)]))
        else:
            plan.append(("modules", list(map(module, entries))))
    if not has_python:
        command += _mount(_loader(built.cache, project.target), "/loader")
    emulator = _emulator(project, machine)
    if emulator:
        command += [*_mount(_HOST_LIBRARIES, "/emulator/lib"), *_mount(tools.find(emulator[0]), "/emulator/qemu")]
        start = ["/emulator/lib/ld-linux-x86-64.so.2", "--library-path", "/emulator/lib", "/emulator/qemu"]
        emulator = [*start, *emulator[1:]]
    command += [*(emulator if has_python else []), environment / "bin/python", "-IB", "/driver.py"]
    command.append(repr((emulator, plan)))
    variables = {key: str(value) for key, value in variables.items() if value}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=variables, cwd="/", timeout=600)
    if done.returncode:
        raise RuntimeError(f"{machine} did not start:\n{done.stderr}")
    return ast.literal_eval(done.stdout.splitlines()[-1])


def _mount(source, target):
    return ["--ro-bind", source, target]


def _library_path(built, environment, machine):
    folders = [built.folder_of("external")] if built.folder_of("external").exists() else []
    if machine.is_build_machine:
        folders += built.library_path
    if machine.has_decoys:
        decoy = tools.cached(built.cache, [tools.find("gcc"), "-shared", "IN", "-o", "OUT"], "", ".c", ".so")
        (environment / "decoys").mkdir()
        for binary in built.project.binaries:
            if binary.kind == "library" and binary.place not in ("external", "dependency"):
                naming = names(built.project, binary)
                shutil.copy(decoy, environment / "decoys" / (naming.soname or naming.file))
        folders.append(environment / "decoys")
    return folders


def _emulator(project, machine):
    if project.target == "aarch64":
        return ["qemu-aarch64", "-L", "/aarch64", *(["-p", "65536"] if machine.has_large_pages else [])]
    return ["qemu-x86_64", "-cpu", "qemu64"] if machine.has_old_cpu else []


def _system_mounts(built, machine):
    target = built.project.target
    mounts = []
    if machine.is_build_machine:
        mounts += [word for folder in ("/usr", "/lib", "/lib64", "/bin", "/etc") for word in _mount(folder, folder)]
    elif machine.glibc == NEWEST_GLIBC or target == "aarch64":
        libraries = _newest_glibc(built.cache)
        mounts += [*_mount(libraries, "/lib64"), *_mount(libraries, "/lib/x86_64-linux-gnu")]
        mounts += _mount(_MUSL, _MUSL) if target == "musl" else []
    else:
        mounts += _mount(pinned(f"glibc-2.{machine.glibc}-x86_64") / "lib64", "/lib64")
    if target == "aarch64" and machine.glibc == NEWEST_GLIBC:
        mounts += _mount("/usr/aarch64-linux-gnu/lib", "/aarch64/lib")
    elif target == "aarch64":
        libraries = pinned(f"glibc-2.{machine.glibc}-aarch64") / "lib64"
        mounts += [*_mount(libraries, "/aarch64/lib"), *_mount(libraries, "/aarch64/lib64")]
    return mounts


@functools.cache
def _newest_glibc(cache):
    folder = cache / "glibc"
    folder.mkdir(parents=True, exist_ok=True)
    for name in (*_PROMISED.split(), "ld-linux-x86-64.so.2"):
        shutil.copy(Path(_HOST_LIBRARIES, name), folder)
    return folder


def _python_mounts(version):
    """Leave out Python's own libraries, but for that of ctypes: its run path would offer them to the wheel."""
    home = rig("python-3.14") if version == "3.14" else pinned(f"cpython-{version}-linux-x86_64")
    parts = (f"bin/python{version}", f"lib/python{version}", "lib/libffi.so.8")
    return [word for part in parts for word in _mount(home / part, f"/python/{part}")]


def _loader(cache, target):
    command = [*tools.gcc(target), "-w", "-rdynamic", "IN", "-o", "OUT", "-Wl,--no-as-needed", "-lm"]
    if target == "aarch64":
        # It is for the older glibc, and links what CPython does there.
        root = rig("python-aarch64") / "aarch64-conda-linux-gnu/sysroot"
        command += [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"]
        command += ["-ldl", "-lpthread", "-lutil"]
    return tools.cached(cache, command, sources.LOADER, ".c", ".out")


def _loader_arguments(project, environment, machine, entry):
    path = _installed(project, environment, machine, entry)
    first = [word for library in _opened_on_import(path) for word in (library, "")]
    if entry.kind == "ctypes":
        return [*first, str(path), symbol(entry)]
    own = f".cpython-{machine.python.replace('.', '')}-{triplet(project.target)}.so"
    candidates = [path.with_name(entry.name + suffix) for suffix in (own, ".abi3.so", ".so")]
    return [*first, str(next((found for found in candidates if found.exists()), candidates[0])), f"PyInit_{entry.name}"]


def _opened_on_import(path):
    """Run the `__init__.py` files that enclose `path`, and return what they hand to ctypes, for the target to open."""
    inits = [folder / "__init__.py" for folder in reversed(path.parents) if (folder / "__init__.py").exists()]
    with mock.patch("ctypes.CDLL") as opener:
        for init in inits:
            runpy.run_path(str(init), {"__path__": [str(init.parent)]})
    return [call.args[0] for call in opener.call_args_list]


def _add_neighbour(built, site):
    """Install a module of another package, which uses the system's C++ runtime as it is imported."""
    trait = TRAITS["c++-streams"]
    text = "#define _GLIBCXX_USE_CXX11_ABI 0\n" + sources.cxx_source(trait, "default")
    compiled = tools.cached(
        built.cache, [tools.find("g++"), "-c", "-O2", "-fPIC", "IN", "-o", "OUT"], text, ".cc", ".o"
    )
    command = [*tools.gcc("glibc-2.17"), "-shared", "-fPIC", "IN", "-o", "OUT"]
    runtime = pinned("glibc-2.17-x86_64") / "lib64/libstdc++.so.6"
    # The new compiler's headers use a variable that old glibcs lack.
    shim = '__attribute__((visibility("hidden"))) char __libc_single_threaded;'
    shutil.copy(tools.cached(built.cache, [*command, compiled, runtime], shim, ".c", ".so"), site / "neighbour.lib")
    call = f"ctypes.CDLL({str(site / 'neighbour.lib')!r}).{sources.probe(trait)}"
    (site / "neighbour.py").write_text(f"import ctypes\nvalue = {call}\nvalue()\n")


@functools.cache
def _wine():
    """Return Wine's command and variables. An idle `cmd` keeps its server up for as long as this process lives."""
    pe.start_wine()
    variables = os.environ | pe.wine_environment()
    variables["WINEDLLOVERRIDES"] += ";winedbg.exe=d"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    idle = subprocess.Popen([tools.find("wine"), "cmd"], stdin=subprocess.PIPE, env=variables, cwd="/", **quiet)
    return tools.find("wine"), variables, idle


def _run_on_windows(built, environment, machine, jobs):
    def on_windows(path):
        return "Z:" + str(path).replace("/", "\\")

    project = built.project
    wine, variables, _ = _wine()
    folders = [on_windows(folder) for folder in built.library_path] if machine.is_build_machine else []
    plugins = sources.plugin_variables(project, environment, machine.python)
    variables = variables | {key: on_windows(path) for key, path in plugins.items()} | {"WINEPATH": ";".join(folders)}
    for entries in jobs.values():
        if entries[0].kind == "program":
            command = [_installed(project, environment, machine, entries[0])]
        else:
            site = on_windows(environment / installed_folder(project, "top"))
            code = _WINDOWS_DRIVER.format(folders=folders, site=site, modules=list(map(module, entries)))
            command = [pe.windows_python(), "-ISB", "-c", code]
        done = subprocess.run([wine, *command], input=b"", capture_output=True, env=variables, cwd="/", timeout=600)
        if done.returncode == 1 and not done.stdout + done.stderr:  # Now and then a busy Wine starts no process.
            done = subprocess.run([wine, *command], input=b"", capture_output=True, env=variables, cwd="/", timeout=600)
        output = done.stdout + done.stderr if done.returncode else done.stdout
        yield done.returncode, output.decode(errors="replace").replace(on_windows(environment), "ENV")
