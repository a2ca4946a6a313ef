"""`check` credits a package with a DLL folder exactly when its import makes Windows search that folder in time."""

import pytest

from support.checking import findings
from support.pe import python

HERE = "import ctypes, glob, os, pathlib, sys\nhere = os.path.dirname(os.path.abspath(__file__))\n"
ADD = "os.add_dll_directory(os.path.join(here, 'lib'))\n"
WORKING = {
    "a variable": "folder = here\nfolder = folder + '\\\\lib'\nif os.name == 'nt':\n    os.add_dll_directory(folder)",
    "pathlib": "os.add_dll_directory(str(pathlib.Path(__file__).resolve().parents[1] / 'pkg' / 'lib'))",
    "an alias": "from os import add_dll_directory as add\nadd(f'{__path__[0]}/lib')",
    "a list": (
        "all = [os.path.join(sys.prefix, 'none')]\nall.append(here + '/lib')\n"
        "for one in filter(os.path.isdir, all): os.add_dll_directory(one)"
    ),
    "functions": (
        "def folders(top): return [os.path.join(top, name) for name in ('lib',)]\n"
        "def main():\n    for one in folders(here): os.add_dll_directory(one)\nmain()"
    ),
    "another module": "from .setup import prepare\nprepare()",
    "a with block": "with os.add_dll_directory(here + '/lib'):\n    from . import _ext",
    "a second try": f"try:\n    from . import _ext\nexcept ImportError:\n    {ADD}",
    "ctypes": "for name in ['dep.dll']: ctypes.WinDLL(os.path.join(here, 'lib', name))",
    "a glob": "for path in glob.glob(os.path.join(here, 'lib', '*.DLL')): ctypes.cdll.LoadLibrary(path)",
    "an extension beside the DLL": "from .lib import _first",
}
FAILING = {
    "PATH": "os.environ['PATH'] = os.path.join(here, 'lib') + os.pathsep + os.environ['PATH']",
    "too late": f"from . import _ext\n{ADD}",
    "too late for another module": f"from . import api\n{ADD}",
    "never called": f"def prepare():\n    {ADD}",
    "a comment": f"# {ADD}",
    "a folder of the same name": "os.add_dll_directory(os.path.join(os.path.dirname(os.__file__), '..', 'lib'))",
    "after the with block": "with os.add_dll_directory(here + '/lib'):\n    pass",
    "only as a script": f"if __name__ == '__main__':\n    {ADD}",
}


def wheel_with(win, init):
    files = {
        "pkg/__init__.py": init,
        "pkg/api.py": "from pkg._ext import value",
        "pkg/setup.py": f"{HERE}def prepare():\n    {ADD}",
        "pkg/lib/dep.dll": win.library(),
        "pkg/lib/_first.pyd": win.extension(name="_first"),
    }
    return win.wheel(win.extension(), files)


@pytest.mark.parametrize("way", WORKING)
def test_a_search_path_that_works_passes(win, way):
    wheel = wheel_with(win, HERE + WORKING[way])
    assert (findings(wheel), win.value(wheel)) == ({}, 42)


@pytest.mark.parametrize("way", FAILING)
def test_one_that_only_looks_like_it_does_not(win, way):
    wheel = wheel_with(win, HERE + FAILING[way])
    repaired = win.repair(wheel)
    assert (list(findings(wheel)), findings(repaired)) == (["unreachable-library"], {})
    assert "DLL load failed" in python("import pkg._ext", win.install(wheel), check=False).stderr
    assert win.value(repaired) == 42


def test_code_before_syntax_from_a_later_python_counts(win):
    assert findings(wheel_with(win, f"{HERE}{ADD}x = '\\d'\ndef f():\n    return t'{{y}}' ?? 1\n")) == {}


@pytest.mark.parametrize(
    "code",
    [
        "def f(): f(); f()\nf()",
        "x = 'ab'\n" + "x = x + x\n" * 100,
        "x = ['a', 'b']\n" + "x = [os.path.join(x, x, x), x]\n" * 100,
        "x = " + "1 + " * 50_000 + "1",
        "from ........ import *\n__package__ = 1\nfrom . import *\nx = '\0'",
    ],
    ids=["recursion", "a long text", "many values", "deep nesting", "nonsense"],
)
def test_code_that_would_never_end_is_given_up(win, code):
    assert list(findings(wheel_with(win, f"{HERE}{code}\n# add_dll_directory"))) == ["unreachable-library"]


def test_the_old_search_does_not_look_beside_the_dll(win):
    files = {"pkg/dep.dll": win.library(), "pkg/core.dll": win.library("core", value=0, calls=["dep"])}
    opening = "core = ctypes.CDLL(here + '/core.dll', winmode=0)"
    bad, good = (
        win.pack({**files, "pkg/__init__.py": HERE + before + opening}, "py3-none-win_amd64")
        for before in ("", "os.environ['PATH'] += ';' + here\n")
    )
    repaired = win.repair(bad)
    assert [list(findings(wheel)) for wheel in (bad, good, repaired)] == [["unreachable-library"], [], []]
    code = "import pkg; print(pkg.core.core())"
    outputs = [python(code, win.install(wheel), check=False).stdout.strip() for wheel in (bad, good, repaired)]
    assert outputs == ["", "42", "42"]


def test_path_serves_a_plugin_but_not_ctypes(win):
    files = {"pkg/lib/dep.dll": win.library(), "pkg/plugins/core.dll": win.library("core", calls=["dep"])}
    files["pkg/__init__.py"] = HERE + FAILING["PATH"]
    opener = {"pkg/api.py": f"{HERE}ctypes.CDLL(here + '/plugins/core.dll')"}
    plugin, opened = (win.pack(files | more, "py3-none-win_amd64") for more in ({}, opener))
    assert (findings(plugin), list(findings(opened))) == ({}, ["unreachable-library"])
    site = win.install(opened)
    assert python("import pkg.api", site, check=False).returncode
    python("import pkg; pkg.ctypes.CDLL(pkg.here + '/plugins/core.dll', winmode=0)", site)
