"""What code opens by a name in its strings is kept working by a repair, or is warned of."""

import sys

import pytest

from support import sources, wheels
from support.elf import MUSL, ElfWorkshop
from support.rigs import run

DLFCN = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\n#include <string.h>\n"
# Its second call gives 2 only if both calls reach one copy.
COUNTER = "int dep(void) { static int calls; return ++calls; }"
READS_ITS_DATA = f"""{DLFCN}
int dep(void) {{
    Dl_info info; char path[4096]; int value = -1;
    dladdr(dep, &info);
    strcpy(strrchr(strcpy(path, info.dli_fname), '/'), "/model.bin");
    FILE *file = fopen(path, "r");
    if (file) fscanf(file, "%d", &value);
    return value + EXTRA;
}}"""


def opening(name, function="dep"):
    """Declare `opened()`, which opens a library by its name and calls it."""
    call = f'((int (*)(void))dlsym(handle, "{function}"))()'
    return f'{DLFCN}int opened(void) {{ void *handle = dlopen("{name}", RTLD_NOW); return handle ? {call} : -1; }}\n'


def versioned(elf):
    library = elf.library("dep", COUNTER, file="libdep.so.1")
    (elf.libs / "libdep.so").symlink_to(library.name)
    return library


def aliases(wheel):
    return sorted(name for name in wheels.manifest(wheel)["bundled"] if "libdep-" not in name)


@pytest.mark.parametrize("name", ["libdep.so.1", "libdep.so"])
def test_native_code_opens_a_library_that_it_also_links(elf, name):
    versioned(elf)
    code = sources.extension("(dep(), opened())", f"int dep(void);\n{opening(name)}")
    wheel = elf.wheel(elf.extension(code=code))
    without = elf.repair(wheel)
    assert f"may ask for {name} by that name" in elf.last.err and f"--include {elf.libs / name}" in elf.last.err
    cured = elf.repair(wheel, "--include", elf.libs / name)
    assert "may ask" not in elf.last.err and "bundled   1 library" in elf.last.out
    assert (elf.value(without), elf.value(cured)) == (-1, 2)


def test_the_same_on_musl(tmp_path):
    musl = ElfWorkshop(tmp_path, MUSL)
    versioned(musl)
    code = f"int dep(void);\n{opening('libdep.so.1')}int value(void) {{ dep(); return opened(); }}"
    library = musl.library("core", code, calls=["dep"], folder=musl.build / "own")
    repaired = musl.repair(musl.pack({"libcore.so": library}, "py3-none-linux_x86_64"), "--include", "libdep.so.1")
    assert musl.probe(musl.install(repaired) / "libcore.so") == 2


@pytest.mark.parametrize("name", ["libother.so.1", "/opt/libdep.so.1", "mylibdep.so.1"])
def test_a_link_alone_is_no_sign_of_opening(elf, name):
    versioned(elf)
    code = sources.extension("dep() + opened()", f"int dep(void);\n{opening(name)}")
    elf.repair(elf.wheel(elf.extension(code=code)))
    assert "may ask" not in elf.last.err


@pytest.mark.parametrize(
    "code",
    [
        "# It links 'libdep.so.1'.",
        "CREDITS = {'libdep.so.1': 'MIT'}",
        "NAME = 'libdep.so.1'; ctypes.CDLL(os.path.join(HERE, NAME))",
        "NAME = 'libdep.so.1'; ctypes.CDLL(HERE + '/' + NAME)",
        "NAME = 'libdep.so.1'; ctypes.CDLL(f'{HERE}/{NAME}')",
        "NAME = 'libdep.so.1'; print 'for Python 2'",
    ],
)
def test_a_name_that_reaches_no_loader_gets_no_alias(elf, code):
    versioned(elf)
    opener = f"import ctypes, os\nctypes.CDLL(PATH)\n{code}"
    assert aliases(elf.repair(elf.wheel(elf.extension(), {"pkg/api.py": opener}))) == []


@pytest.mark.parametrize(
    ("constants", "argument"),
    [
        ("", "'libdep.so.1'"),
        ("NAME = 'libdep.so.1'", "NAME"),
        ("NAMES = {'linux': 'libdep.so.1', 'win32': 'dep.dll'}", "NAMES[sys.platform]"),
        ("", "'libdep.so.%d' % 1"),
        ("VERSION = 1", "f'libdep.so.{VERSION}'"),
        ("NAME = f'libdep.so.{1}'", "NAME"),
        ("def pick(name, version=1):\n    return name", "pick('libdep.so.1')"),
        ("for NAME in ['libdep.so.2', 'libdep.so.1']:\n    pass", "NAME"),
        ("", "'libdep.so'"),
    ],
)
def test_python_code_opens_a_library_that_is_also_linked(elf, constants, argument):
    versioned(elf)
    opener = f"import ctypes, sys\nfrom .names import *\nfrom . import _ext\nlibrary = ctypes.CDLL({argument})"
    repaired = elf.repair(elf.wheel(elf.extension(), {"pkg/names.py": constants, "pkg/api.py": opener}))
    assert "note: pkg/api.py: opens libdep.so" in elf.last.err
    code = "from pkg.api import _ext, library; print(_ext.value(), library.dep())"
    assert run(sys.executable, "-c", code, cwd=elf.install(repaired)).stdout == "1 2\n"


def test_find_library_is_warned_of(elf):
    versioned(elf)
    opener = "import ctypes.util\nctypes.CDLL(ctypes.util.find_library({!r}))"
    elf.repair(elf.wheel(elf.extension(), {"pkg/api.py": opener.format("dep")}))
    assert "warning: pkg/api.py: calls `find_library` for libdep.so.1" in elf.last.err
    elf.repair(elf.wheel(elf.extension(), {"pkg/api.py": opener.format("c")}))
    assert "find_library" not in elf.last.err


@pytest.mark.parametrize("opener", ["the wheel's", "a bundled one"])
def test_a_plugin_that_only_this_machine_finds_is_warned_of(elf, opener):
    plugin = elf.library("plugin", folder=elf.build / "plugins")
    opens = opening(plugin.name, "plugin")
    if opener == "the wheel's":
        extension = elf.extension(f"-Wl,-rpath,{plugin.parent}", code=sources.extension("opened()", opens), calls=[])
    else:
        elf.library("dep", f"{opens}int dep(void) {{ return opened(); }}", "-Wl,-rpath,$ORIGIN/../plugins")
        extension = elf.extension()
    wheel = elf.wheel(extension)
    without = elf.repair(wheel)
    assert "may open libplugin.so at run time" in elf.last.err and f"--include {plugin}" in elf.last.err
    cured = elf.repair(wheel, "--include", plugin)
    assert "may open" not in elf.last.err
    assert (elf.value(without), elf.value(cured)) == (-1, 42)


def test_data_beside_a_bundled_library_is_warned_of(elf):
    elf.library("dep", READS_ITS_DATA, "-DEXTRA=0", "-fno-builtin")
    wheel = elf.wheel(elf.extension())
    (elf.libs / "other.bin").write_text("7")
    elf.repair(wheel)
    assert "asks where it lies" not in elf.last.err
    (elf.libs / "model.bin").write_text("42")
    assert elf.value(elf.repair(wheel)) == -1
    assert "asks where it lies and names model.bin" in elf.last.err


def test_another_build_is_not_bundled_away_from_the_wheels_data(elf):
    own = elf.library("dep", READS_ITS_DATA, "-DEXTRA=0", "-fno-builtin", folder=elf.build / "own")
    elf.library("dep", READS_ITS_DATA, "-DEXTRA=1", "-fno-builtin")
    wheel = elf.wheel(elf.extension(), {"pkg/libdep.so": own, "pkg/model.bin": "42"})
    assert "another build of pkg/libdep.so, whose copy could not open pkg/model.bin" in elf.refusal(wheel)


@pytest.mark.parametrize("uses_it", [True, False])
def test_a_plugin_gets_the_library_that_its_host_loads(elf, uses_it):
    elf.library("dep", COUNTER)
    plugin = elf.library(
        "plugin",
        None if uses_it else sources.function("plugin"),
        "-Wl,--no-as-needed",
        value=0,
        calls=["dep"],
        folder=elf.build / "own",
    )
    code = sources.extension("(dep(), opened())", f"int dep(void);\n{opening(plugin.name, 'plugin')}")
    extension = elf.extension(f"-Wl,-rpath,{elf.libs}:$ORIGIN", code=code)
    wheel = elf.wheel(extension, {"pkg/libplugin.so": plugin})
    if uses_it:
        assert elf.value(elf.repair(wheel, search=False)) == 2
    else:
        assert "libdep.so: was not found" in elf.refusal(wheel, search=False)
