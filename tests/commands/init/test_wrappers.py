import sys
from pathlib import Path
from textwrap import dedent

import pytest

from support import wheels
from support.rigs import run
from support.workshop import cli
from truewheel.config.values import read_toml

PROJECT = '\ufeff# My comment\r\n[project]\r\nname = "my-sdk"  # and this\r\nversion = "1"\r\n'
HEAD = "import ctypes, os, platform, sys\nfrom pathlib import Path\nHERE = Path(__file__).resolve().parent\n"
LOADER = Path("src/my_sdk/_truewheel_loader.py")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(dedent(text).encode())


def init(code, *arguments):
    write({"pyproject.toml": PROJECT, "src/my_sdk/__init__.py": HEAD + dedent(code)})
    return cli("init", *arguments)


def settings():
    return read_toml(Path("pyproject.toml"))["tool"]["truewheel"]


def assert_a_second_run_changes_nothing():
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    again = cli("init")
    assert again.status == 0 and "yourself" not in again.out
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


class TestWithNoLoaderOfItsOwn:
    CODE = 'NAME = "libs/libMySdk.so"\nctypes.CDLL("libc.so.6")'

    def test_it_adds_and_shows_and_can_run_twice(self):
        outcome = init(self.CODE)
        assert "+[tool.truewheel.library.MySdk]" in outcome.out and f"created {LOADER}" in outcome.out
        assert Path("pyproject.toml").read_bytes().startswith(PROJECT.encode() + b"\r\n[tool.truewheel]\r\n")
        LOADER.write_text("mine")
        assert_a_second_run_changes_nothing()

    def test_the_project_then_builds(self, elf, index):
        call = init(self.CODE).out.partition("In the wrapper: ")[2].splitlines()[0]
        write({"src/my_sdk/__init__.py": f"{call}\nassert library.MySdk() == 42\n"})
        outcome = cli("build", "--sdk", elf.library("MySdk"))
        assert outcome.out.startswith("verified"), outcome.err

    @pytest.mark.parametrize(("folder", "module"), [("src/my/sdk", "my.sdk"), ("bindings/python/my_sdk", "my_sdk")])
    def test_other_layouts(self, folder, module):
        write({"pyproject.toml": PROJECT, f"{folder}/__init__.py": self.CODE})
        assert f"from {module}._truewheel_loader import load" in cli("init").out
        assert settings()["library"]["MySdk"]["into"].startswith(f"{module.replace('.', '/')}/libs/")
        assert Path(folder, LOADER.name).is_file() and cli("init").status == 0

    def test_it_does_not_guess_between_names(self):
        outcome = init(f'{self.CODE}\n"libOther.dylib"')
        assert outcome.status == 2 and "opens MySdk and Other" in outcome.err
        assert cli("init", "--library", "Other").status == 0

    def test_a_deleted_copy_of_our_loader_comes_back(self):
        assert init("from ._truewheel_loader import load\nctypes.CDLL(other)", "--library", "MySdk").status == 0
        assert LOADER.is_file()

    def test_one_module_is_asked_for_its_table_once(self):
        write({"pyproject.toml": PROJECT, "my_sdk.py": ""})
        assert "[tool.truewheel.library.NAME]" in cli("init").err
        write({"pyproject.toml": f'{PROJECT}[tool.truewheel.library.a]\ninto = "data"'})
        assert cli("init").status == 0


LOADERS = {
    "tables and an override": (
        """
        from .where import library_path
        class Opener:
            def __call__(self, path): return ctypes.CDLL(path)
        library = Opener()(library_path())
        """,
        {"into": "my_sdk/libs/{os}/{arch}", "file": {"windows": "Sdk.dll"}, "env": "MY_SDK"},
    ),
    "the platform's own words": (
        """
        system = {"linux": "Linux", "darwin": "osx", "win32": "win"}[sys.platform]
        folder = "%s-%s" % (system, platform.machine())
        ctypes.cdll.LoadLibrary(os.path.join(os.path.dirname(__file__), folder, "libSdk.so"))
        """,
        {
            "into": "my_sdk/{os}-{arch}",
            "file": {"macos": "libSdk.so", "windows": "libSdk.so"},
            "os-names": {"linux": "Linux", "macos": "osx", "windows": "win"},
            "arch-names": {
                "linux": {"x64": "x86_64", "arm64": "aarch64"},
                "macos": {"x64": "x86_64"},
                "windows": {"x64": "AMD64", "arm64": "ARM64"},
            },
        },
    ),
    "an opener under another name, and a list that grows": (
        """
        opener = ctypes.WinDLL if os.name == "nt" else ctypes.CDLL
        parts = ["lib"]
        parts.append("libSdk.so")
        opener(HERE / "/".join(parts))
        """,
        {"into": "my_sdk/lib", "file": {"macos": "libSdk.so", "windows": "libSdk.so"}},
    ),
    "the first place that is in the wheel, on first use": (
        """
        class Sdk:
            def open(self):
                match platform.system():
                    case "Linux": name = "libSdk.so.1"
                    case "Darwin": name = "libSdk.dylib"
                    case _: name = "libSdk.dll"
                for folder in ("/usr/lib", HERE / ".." / "build", HERE / "lib", HERE):
                    try:
                        return ctypes.CDLL(f"{folder}/{name}")
                    except OSError:
                        continue
        """,
        {"into": "my_sdk/lib", "file": {"linux": "libSdk.so.1", "windows": "libSdk.dll"}},
    ),
}
WHERE = """
    import os, pathlib, platform
    FILES = {"linux": "libSdk.so", "darwin": "libSdk.dylib", "windows": "Sdk.dll"}
    def library_path(environ=None):
        environ = os.environ if environ is None else environ
        if environ.get("DEBUG"):
            print("looking")
        if "MY_SDK" in environ:
            return environ["MY_SDK"]
        system = platform.system().lower()
        arch = {"x86_64": "x64", "amd64": "x64"}.get(platform.machine().lower(), "arm64")
        path = pathlib.Path(__file__).parent / "libs" / system / arch / FILES[system]
        if not path.is_file():
            raise OSError(path)
        return str(path)
"""


@pytest.mark.parametrize(("code", "table"), LOADERS.values(), ids=LOADERS)
def test_the_table_follows_the_projects_loader(code, table):
    write({"src/my_sdk/where.py": WHERE})
    outcome = init(code)
    assert settings()["library"] == {"Sdk": table} and "init --loader" in outcome.out and not LOADER.exists()
    assert_a_second_run_changes_nothing()


def test_our_loader_is_copied_on_request_and_opens_the_same_file(elf):
    init(LOADERS["the platform's own words"][0])
    call = cli("init", "--loader").out.partition("In the wrapper: ")[2].splitlines()[0]
    elf.library("Sdk", folder=Path("src/my_sdk/Linux-x86_64").absolute())
    run(sys.executable, "-c", f"import my_sdk; {call}; assert library.Sdk() == 42", env={"PYTHONPATH": "src"})


@pytest.mark.parametrize(
    "code",
    [
        'ctypes.CDLL("libSdk.so")',
        'ctypes.CDLL(HERE / ask_the_driver() / "libSdk.so")',
        'folder = "gpu" if has_gpu() else "cpu"\nctypes.CDLL(HERE / folder / "libSdk.so")',
        'if has_gpu(): ctypes.CDLL(HERE / "gpu/libSdk.so")\nelse: ctypes.CDLL(HERE / "cpu/libSdk.so")',
        'def f():\n if has_gpu(): return "gpu"\n return "cpu"\nctypes.CDLL(HERE / f() / "libSdk.so")',
        'ctypes.CDLL(HERE / {"linux": "elf", "darwin": "macho", "win32": "pe"}[sys.platform] / "libSdk.so")',
        'names = ["cpu"]\nif has_gpu(): names.insert(0, "gpu")\nctypes.CDLL(HERE / names[0] / "libSdk.so")',
        'kinds = {"a": "cpu"}\nkinds.update(ask())\nctypes.CDLL(HERE / kinds["a"] / "libSdk.so")',
        'kind = "cpu"\ndef f():\n global kind\n kind = ask()\nf()\nctypes.CDLL(HERE / kind / "libSdk.so")',
        'ctypes.CDLL(HERE / "{0.__class__.__name__}".format(HERE) / "libSdk.so")',
        'import torch\nctypes.CDLL(os.path.dirname(torch.__file__) + "/libSdk.so")',
        "def f(x): return f(x + x) + f(x)\nctypes.CDLL(f('a') + '%999999999999d' % 1)",
    ],
)
def test_what_cannot_be_worked_out_is_said_and_not_guessed(code):
    outcome = init(code)
    assert outcome.status == 0 and "worked out" in outcome.out and "yourself" in outcome.out
    assert "library" not in settings() and not LOADER.exists()


def test_none_of_the_projects_code_runs():
    code = 'open("ran", "w")\nPath("ran").touch()\nos.system("touch ran")\nexec("open(\'ran\', \'w\')")\n'
    write({"setup.py": HEAD + code, "src/my_sdk/old.py": "print 'two'"})
    assert init(f'{code}ctypes.CDLL(HERE / "libSdk.so")').status == 0
    assert "Sdk" in settings()["library"] and not Path("ran").exists()


SETUP = """
    import os, setuptools
    def text(name, default):
        try:
            with open(os.path.join(os.path.dirname(__file__), name)) as file:
                return file.read().strip()
        except OSError:
            return default
    packages = ["sound_data"] if os.path.isdir("sound_data") else []
    version = text("version.txt", "0") + text("post", "")
    setuptools.setup(name="sound", version=version, py_modules=["sound"], packages=packages)
"""
ONE_MODULE = """
    import ctypes, os, platform, sound_data
    library = ctypes.CDLL(os.path.join(os.path.dirname(sound_data.__file__), "libSound_" + platform.machine() + ".so"))
"""


def test_one_module_with_a_setup_script_builds_with_no_edit(elf, index, tmp_path):
    write({"p/setup.py": SETUP, "p/sound.py": ONE_MODULE, "p/post": "3", "sdk/version.txt": "1.2.4"})
    elf.library("Sound", folder=tmp_path / "sdk/lib")
    assert cli("init", "p").status == 0 and "changed" not in cli("init", "p").out
    outcome = cli("build", "p", "--sdk", "sdk")
    assert outcome.out.startswith("verified"), outcome.err
    assert "sound_data/libSound_x86_64.so" in wheels.members(*Path("p/dist").glob("sound-1.2.4.post3-*.whl"))


def test_our_loader_is_not_offered_where_there_is_no_package_for_it():
    write({"setup.py": SETUP, "sound.py": ONE_MODULE})
    out = cli("init").out
    assert "The loader in sound.py is kept." in out and "--loader" not in out


def test_a_version_file_that_the_project_keeps_stays_in_charge():
    write({"setup.py": SETUP, "sound.py": ONE_MODULE, "version.txt": "2.0"})
    assert "The version stays that of version.txt" in cli("init").out and "version" not in settings()
