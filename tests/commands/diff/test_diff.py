"""`diff` on wheels from real compilers, repaired by us and by the peers."""

import random
import shutil
import sys
from pathlib import Path

import pytest

import truewheel
from support import sources, wheels
from support.indexes import mock_index, pypiserver
from support.rigs import run
from support.workshop import cli
from truewheel.util import network
from truewheel.wheel.library_names import name_and_version


def changes(old, new, topic=None, **options):
    found = truewheel.diff(old, new, **options).changes
    return [(one.action, one.name, one.old, one.new) for one in found if topic in (None, one.topic)]


def pure(version, files=None, tag="py3-none-any", folder=None, **options):
    files = {"pkg/__init__.py": "", **(files or {})}
    return wheels.pack(folder or version, files, tag, version=version, **options)


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [
        ("libjpeg-1a2b3c4d.so.62.4.0", ("libjpeg", "62.4.0")),
        ("libopenblas64_p-r0-0cf96a72.3.23.dev.so", ("libopenblas64_p-r0.dev", "3.23")),
        ("libgfortran-040039e1-0352e75f.so.5.0.0", ("libgfortran", "5.0.0")),
        ("libwebp.7.1.dylib", ("libwebp", "7.1")),
        ("avcodec-61-0123456789abcdef0123456789abcdef.dll", ("avcodec", "61")),
        ("libcrypto-bdaed0ea.so.1.1.1k", ("libcrypto", "1.1.1k")),
        ("libpng16.so", ("libpng16", "")),
        ("_imaging.cpython-312-x86_64-linux-gnu.so", ("_imaging", "")),
    ],
)
def test_a_librarys_own_name(file_name, expected):
    assert name_and_version(file_name) == expected


def test_two_tools_repairs_of_one_wheel_hold_the_same(elf):
    elf.library()
    simple = elf.wheel(elf.extension("-Wl,--no-as-needed", "-lc"))
    run(sys.executable, "-m", "auditwheel", "repair", simple, "-w", "theirs", env={"LD_LIBRARY_PATH": elf.libs})
    ours = elf.repair(simple)
    assert wheels.members(ours) != wheels.members(next(Path("theirs").iterdir()))
    result = truewheel.diff("theirs", ours.parent)
    assert result.ok and [one for one in result.changes if one.topic not in ("package", "licence")] == []


def test_libraries_symbols_and_size(elf):
    elf.library("dep", sources.function("dep") + "int dropped(void) { return 0; }", file="libdep.so.1")
    elf.library("gone")
    old = elf.repair(elf.wheel(elf.extension("-Wl,--no-as-needed", "-l:libdep.so.1", calls=["gone"])))
    elf.library("dep", file="libdep.so.2")
    table = ",".join(map(str, random.Random(0).randbytes(200_000)))
    elf.library("big", sources.function("big") + f"const char table[] = {{{table}}};")
    extension = elf.extension("-Wl,--no-as-needed", "-l:libdep.so.2", calls=["big"])
    result = truewheel.diff(old, elf.repair(elf.wheel(extension, version="2.0")))
    assert [(one.topic, one.action, one.name, one.old, one.new, one.items) for one in result.changes] == [
        ("library", "removed", "libgone", "", "", ()),
        ("library", "changed", "libdep", "1", "2", ()),
        ("library", "added", "libbig", "", "", ()),
        ("symbol", "removed", "libdep", "", "", ("dropped",)),
    ]
    (pair,) = result.pairs
    assert result.ok and pair.sizes[0].name == "libbig" and pair.sizes[0].old == 0 and pair.sizes[0].new > 200_000


def test_a_wheel_that_no_longer_loads_breaks(elf, simple):
    good = elf.repair(simple)
    forgotten = elf.wheel(elf.extension(), tag=good.stem.split("-", 2)[2], version="2.0")
    outcome = cli("diff", good, forgotten, "--strict")
    assert outcome.status == 1 and "New faults" in outcome.out and "libdep" in outcome.out
    assert cli("diff", good, forgotten).status == 0
    assert cli("diff", good, forgotten, "--strict", "--external", "libdep.so").status == 0
    assert truewheel.diff(forgotten, forgotten).ok


def test_a_raised_cpu_level_breaks(elf):
    old = elf.repair(elf.wheel(elf.extension(calls=())))
    marked = elf.extension("-march=x86-64-v3", "-mneeded", calls=())
    new = elf.repair(elf.wheel(marked, version="2.0"), "--support", "cpu=x86-64-v3")
    assert changes(old, new, "cpu") == [("raised", "x86-64", "x86-64-v1", "x86-64-v3")]
    assert not truewheel.diff(old, new).ok and truewheel.diff(new, old).ok
    assert truewheel.diff(old, new, accept=["x86-64-v3"]).ok


def test_windows_and_macos_libraries(win, mac):
    for shop, name in ((win, "dep"), (mac, "libdep")):
        old = shop.repair(shop.wheel(shop.extension(calls=())))
        shop.library()
        new = shop.repair(shop.wheel(shop.extension(), version="2.0"))
        assert changes(old, new, "library") == [("added", name, "", "")]


@pytest.mark.parametrize(
    ("code", "breaks"),
    [
        ("from . import extra", True),
        ("import pkg.extra", True),
        ("try:\n    from . import extra\nexcept ImportError:\n    pass", False),
        ("from . import extra\ngo = extra.go", True),
        ("from os import *\nimport pkg.extra", True),
        (
            "try:\n    from . import extra\nexcept ImportError:\n    raise ImportError(__path__)",
            True,
        ),
        ("extra = 1\nfrom . import extra", False),
        ("", False),
    ],
)
def test_a_lost_module_breaks_if_python_fails_without_it(code, breaks):
    old, new = pure("1.0", {"pkg/extra.py": ""}), pure("2.0", {"pkg/__init__.py": code})
    assert (
        bool(run(sys.executable, "-c", "import pkg", cwd=wheels.install(new, "env"), check=False).returncode) == breaks
    )
    assert changes(old, new, "module") == [("removed", "pkg.extra", "", "")]
    assert truewheel.diff(old, new).ok != breaks


def test_code_that_was_left_out_breaks(elf):
    tag, extension = "cp310-abi3-manylinux_2_17_x86_64", elf.extension(calls=())

    def faults(old, new, **options):
        result = truewheel.diff(elf.pack(old, tag), elf.pack(new, tag, version="2.0", **options))
        return {change.name for change in result.changes if change.breaks}

    package = {"pkg/__init__.py": "", "pkg/image.py": "from . import _ext", "pkg/other.so": elf.library()}
    assert faults({**package, "pkg/_ext.so": extension}, package) == {"pkg._ext"}
    assert faults({"api.py": "import _ext", "_ext.so": extension}, {"api.py": "import _ext"}) == {"_ext", "no-binaries"}
    assert faults({"pkg/__init__.py": ""}, {"src/pkg/__init__.py": ""}) == {"pkg"}
    assert faults({"pkg/__init__.py": ""}, {}, metadata="Requires-Dist: demo-core\n") == set()
    assert faults({"pkg/__init__.py": "", "tests/__init__.py": ""}, {"pkg/__init__.py": ""}) == set()


def test_an_old_fault_does_not_hide_its_spread(elf):
    elf.library()
    optional = {"pkg/_gpu.so": elf.extension(name="_gpu")}
    old, new = elf.wheel(elf.extension(calls=()), optional), elf.wheel(elf.extension(), optional, version="2.0")
    assert not truewheel.diff(old, new).ok and truewheel.diff(new, old).ok


def test_scripts_and_markers():
    scripts = {"demo-1.0.dist-info/entry_points.txt": "[console_scripts]\ngo = pkg:main\n"}
    extra = 'Provides-Extra: x\nRequires-Dist: a; extra == "x"\n'
    old = pure("1.0", scripts, metadata=f'{extra}Requires-Dist: cffi>=1; os_name == "nt"\n')
    new = pure("2.0", metadata='Requires-Dist: cffi>=2; os_name != "java"\n')
    assert changes(old, new) == [
        ("removed", "go", "", ""),
        ("changed", "cffi", '>=1 if os_name == "nt"', '>=2 if os_name != "java"'),
        ("removed", 'a; extra == "x"', "", ""),
    ]


def test_requirements_and_licences_are_compared_by_meaning():
    old = pure("1.0", metadata="License-Expression: MIT\nRequires-Dist: Num_Py (>=1,<3)\nRequires-Dist: six\n")
    same = pure("1.1", metadata="License-Expression: MIT\nRequires-Dist: six\nRequires-Dist: num-py<3,>=1\n")
    assert changes(old, same) == []
    url = "Requires-Dist: other @ https://user:s3cret@example.org/other.zip\n"
    new = pure("2.0", metadata=f"License-Expression: GPL-3.0-only\nRequires-Dist: num-py>=2\n{url}")
    assert changes(old, new) == [
        ("removed", "six", "", ""),
        ("changed", "num-py", ">=1,<3", ">=2"),
        ("added", "other", "", "from a URL"),
        ("changed", "the project", "MIT", "GPL-3.0-only"),
    ]


@pytest.fixture
def releases():
    for platform in ("win_amd64", "win32", "manylinux_2_17_x86_64"):
        pure("1.0", {"pkg/windows.py": ""} if "win" in platform else {}, f"py3-none-{platform}")
    for platform in ("win_amd64", "manylinux_2_28_x86_64"):
        pure("2.0", tag=f"py3-none-{platform}")


def test_strict_accept_and_only(releases):
    outcome = cli("diff", "1.0", "2.0", "--strict")
    assert outcome.status == 1 and "2 changes, marked !" in outcome.out
    assert "! removed  Windows x86" in outcome.out and "glibc 2.17 → glibc 2.28" in outcome.out
    assert "pkg.windows  (Windows)" in outcome.out
    assert cli("diff", "1.0", "2.0", "--strict", "--accept", "windows x86").status == 1
    assert cli("diff", "1.0", "2.0", "--strict", "--accept", "windows x86", "--accept", "glibc 2.28").status == 0
    report = cli("diff", "1.0", "2.0", "--json", "--only", "manylinux").json
    assert not report["ok"] and len(report["pairs"]) == 1 and "--only" in report["not_examined"][0]["why"]
    assert cli("diff", "1.0", "2.0", "--only", "macos").status == 2


def test_one_wheel_is_compared_with_its_counterpart_alone(releases):
    result = truewheel.diff("1.0", "2.0/demo-2.0-py3-none-win_amd64.whl")
    assert result.ok and [pair.old for pair in result.pairs] == ["demo-1.0-py3-none-win_amd64.whl"]
    assert "2 of the 3 wheels" in result.not_examined[0].what


def test_a_release_on_the_installers_index(releases, tmp_path, monkeypatch):
    shutil.copytree("1.0", "index")
    with pypiserver(tmp_path / "index") as url:
        Path("pip.conf").write_text(f"[global]\nindex-url = {url}/simple/\n")
        for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("UV_CONFIG_FILE", "uv.toml")
        monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
        assert truewheel.diff("Demo==1", "2.0").changes == truewheel.diff("1.0", "2.0").changes
        assert changes("demo==latest", "1.0") == []
        outcome = cli("diff", "demo==0.9", "2.0")
        assert outcome.status == 1 and "newest versions are 1.0" in outcome.err
    Path("uv.toml").write_text('[[index]]\nurl = "https://example.org/simple"\ndefault = true\n')
    assert network.default_index() == "https://example.org/simple"


def test_requires_python_is_read_from_a_wheel_if_the_index_lists_none():
    old, new = (pure(version, metadata="Requires-Python: >=3.11\n") for version in ("1.0", "2.0"))
    with mock_index() as index:
        index.files[old.name] = old.read_bytes()
        assert changes("demo==1.0", new.parent, index_url=f"{index.url}/simple/") == []


def test_a_download_is_held_to_its_hash_and_credentials_are_not_shown():
    old = pure("1.0")
    with mock_index() as index:
        index.files[old.name] = old.read_bytes()
        index.list_answers = [(200, {}, f'<a href="/files/{old.name}#sha256={"0" * 64}">{old.name}</a>'.encode())]
        outcome = cli("diff", "demo==1.0", old, "--index-url", index.url.replace("//", "//user:s3cret@"))
    assert outcome.status == 1 and "hash that the index lists" in outcome.err and "s3cret" not in outcome.err
    assert all(authorization for *_, authorization in index.requests)


def test_bad_sides_get_a_cause_and_a_cure():
    good = pure("1.0")
    Path("empty").mkdir()
    Path("cut-1.0-py3-none-any.whl").write_bytes(good.read_bytes()[:100])
    pure("1.0", folder="mixed"), pure("2.0", folder="mixed")
    for name, status in (("absent", 2), ("demo>=1", 2), ("empty", 1), ("mixed", 1), ("cut-1.0-py3-none-any.whl", 1)):
        outcome = cli("diff", name, good)
        assert (outcome.status, outcome.out) == (status, "") and name in outcome.err and "hint:" in outcome.err
    assert cli("diff", good, good, "--html", good).status == 2
