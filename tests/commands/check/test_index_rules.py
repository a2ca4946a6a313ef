"""The rules of `check` for archives, metadata and releases, and how its findings are shown."""

import gzip
import io
import json
import random
import re
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.checking import assert_trips, findings
from support.rigs import run
from support.workshop import cli

PYPI = ("--for", "pypi")
DIST_INFO = "demo-1.0.dist-info"


@pytest.fixture
def pure(elf):
    """Return a function that packs a pure Python wheel."""

    def make(metadata="", files=None, tag="py3-none-any", **options):
        return elf.pack({"pkg/__init__.py": "", **(files or {})}, tag, metadata=metadata, **options)

    return make


def installs(elf, wheel):
    command = ("uv", "pip", "install", "--no-index", "--no-cache", "--python", sys.executable, wheel)
    return run(*command, "--target", elf.fresh("site"), check=False).returncode == 0


def sdist(folder, metadata="", files=None, top="demo-1.0", links=()):
    """Write an sdist into `folder`. A file whose content is None is left out."""
    name, _, version = top.rpartition("-")
    head = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n"
    contents = {f"{top}/PKG-INFO": head + metadata, f"{top}/pyproject.toml": "", **(files or {})}
    path = Path(folder, f"{top}.tar.gz")
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for member, text in contents.items():
            if text is not None:
                info = tarfile.TarInfo(member)
                info.size = len(text.encode())
                archive.addfile(info, io.BytesIO(text.encode()))
        for member, target in links:
            info = tarfile.TarInfo(member)
            info.type, info.linkname = tarfile.SYMTYPE, target
            archive.addfile(info)
    return path


@pytest.mark.parametrize(
    ("code", "wrong", "right"),
    [
        ("bad-metadata", "Requires-Dist: numpy>>1", "Requires-Dist: numpy>1"),
        ("bad-metadata", "Requires-Python: 3.8", "Requires-Python: >=3.8"),
        ("bad-metadata", "Sumary: x", "Summary: x"),
        ("bad-metadata", "License-Expression: MIT-ish", "License-Expression: MIT"),
        ("bad-metadata", "License-Expression: MIT\nLicense: MIT", "License: MIT"),
        ("license-file", "License-File: ABSENT", "Summary: none"),
        ("description", "\nTitle\n=====\n\n`open", "Description-Content-Type: text/markdown\n\n`open"),
    ],
)
def test_metadata_in_wheels_and_sdists(pure, code, wrong, right):
    assert_trips(pure(wrong + "\n"), code, twin=pure(right + "\n"))
    assert_trips(sdist("wrong", wrong + "\n"), code, twin=sdist("right", right + "\n"))


@pytest.mark.parametrize(
    ("code", "wrong", "right"),
    [
        ("classifier", "Classifier: Topic :: Utilitees", "Classifier: Topic :: Utilities"),
        ("classifier", "Classifier: Private :: Do Not Upload", "Summary: none"),
        ("direct-url", "Requires-Dist: x @ https://u:s3cret@example.org/x.zip", "Requires-Dist: x"),
        ("pypi-metadata", "Summary: " + "x" * 513, "Summary: " + "x" * 512),
        ("pypi-metadata", f"Project-URL: {'x' * 33}, https://example.org", "Project-URL: x, https://example.org"),
        ("pypi-metadata", "Home-page: example.org", "Home-page: https://example.org"),
        ("pypi-metadata", "Author-email: nobody", 'Author-email: "Doe, J" <j@example.org>, k@example.org'),
        ("pypi-metadata", "Author-email: x@y.local", "Author-email: x@local.org"),
        ("pypi-metadata", "Maintainer-email: X <x@y_z.org>", "Maintainer-email: Ü <ü+x@bücher.de>"),
        ("pypi-metadata", "Author-email: x..y@example.org", "Author-email: UNKNOWN"),
        ("pypi-metadata", "Author-email: x@10.0.0.1", "Author-email: x@10.example.org"),
        ("pypi-metadata", "Home-page: unknown", "Home-page: UNKNOWN"),
        ("pypi-metadata", "Download-URL: https://example.org/[x]", "Download-URL: https://example.org/a b"),
        ("pypi-metadata", "Project-URL: , https://example.org", "Description-Content-Type: UNKNOWN"),
        ("pypi-metadata", "Provides-Dist: a b", "Provides-Dist: a (==1)"),
        ("direct-url", "Provides-Dist: x @ https://u:s3cret@example.org/x.zip", "Provides-Dist: x"),
        ("direct-url", "Obsoletes-Dist: x @ https://u:s3cret@example.org/x.zip", "Obsoletes-Dist: x<2"),
    ],
)
def test_some_metadata_fails_only_for_pypi(pure, code, wrong, right):
    wheel = pure(wrong + "\n")
    assert_trips(wheel, code, twin=pure(right + "\n"), options=PYPI)
    assert findings(wheel) == {}
    assert "s3cret" not in str(findings(wheel, *PYPI))


def test_local_versions_and_linux_tags_fail_only_for_pypi(elf, pure):
    local, linux = pure(version="1.0+cpu"), elf.wheel(elf.extension(calls=[]))
    assert_trips(local, "local-version", twin=pure(), options=PYPI)
    assert_trips(linux, "pypi-tag", "linux_x86_64", twin=elf.repair(linux), options=PYPI)
    assert findings(local) == findings(linux) == {}


def test_licence_files_old_and_new(pure):
    assert findings(pure("License-File: a/LICENSE\n", {f"{DIST_INFO}/licenses/a/LICENSE": "text"})) == {}
    old = "Metadata-Version: 2.1\r\nName: demo\r\nVersion: 1.0\r\nLicense-File: LICENSE\r\n\r\n"
    assert findings(pure(files={f"{DIST_INFO}/METADATA": old})) == {}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("METADATA", "\ufeffMetadata-Version: 2.4\r\nName: demo\r\nVersion: 1.0\r\n"),
        ("METADATA", "\r\nMetadata-Version: 2.4\r\nName: demo\r\nVersion: 1.0\r\n"),
        ("WHEEL", "\nWheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp310-abi3-linux_x86_64\n"),
        ("entry_points.txt", "\ufeff[console_scripts]\ntool = pkg._ext:value\n"),
    ],
)
def test_an_opening_that_installers_stumble_on(elf, file, text):
    wheel = elf.wheel(elf.extension(calls=[]), {f"{DIST_INFO}/{file}": text})
    repaired = elf.repair(wheel)
    assert_trips(wheel, "bad-metadata", file, "byte order mark", twin=repaired)
    assert installs(elf, repaired) and (file == "entry_points.txt" or not installs(elf, wheel))


def test_an_sdist_with_a_byte_order_mark():
    marked = sdist("marked", files={"demo-1.0/PKG-INFO": "\ufeffMetadata-Version: 2.4\nName: demo\nVersion: 1.0\n"})
    assert_trips(marked, "bad-metadata", "PKG-INFO", twin=sdist("plain"))


def test_renamed_files(pure):
    def renamed(name):
        wheel = pure()
        return wheel.rename(wheel.with_name(name))

    assert_trips(renamed("demo-1.0-py2-none-any.whl"), "tag-mismatch", twin=pure())
    assert_trips(renamed("demo-1.0-1-py3-none-any.whl"), "tag-mismatch", "build", twin=pure())
    assert "is for demo 1.0" in findings(renamed("demo-2.0-py3-none-any.whl"))["file-name"]
    assert_trips(pure(name="My.Demo"), "file-name", "my_demo", twin=pure(name="my_demo"), options=PYPI)


def test_a_platform_tag_that_only_the_file_name_has_is_a_warning(elf):
    twin, wheel = (elf.wheel(elf.extension(calls=[])) for _ in range(2))
    renamed = wheel.rename(wheel.with_name(wheel.name.replace("linux", "manylinux_2_17")))
    assert_trips(renamed, "tag-mismatch", twin=twin, severity="warning")
    assert installs(elf, renamed)


def test_a_spelling_that_only_pypi_minds_is_one_note(elf, pure):
    wheel = pure(name="My.Demo")
    assert findings(wheel)["file-name"].startswith("note") and installs(elf, wheel)


@pytest.mark.parametrize(
    ("top", "stated", "normal"), [("a-2026.01.5", "2026.01.5", "a-2026.1.5"), ("a-1.0", "1.0.0", "a-1.0.0")]
)
def test_an_sdists_version_must_be_in_normal_form_for_pypi(top, stated, normal):
    wrong = sdist("wrong", top=top, files={f"{top}/PKG-INFO": f"Metadata-Version: 2.4\nName: a\nVersion: {stated}\n"})
    assert_trips(wrong, "file-name", f"{normal}.tar.gz", twin=sdist("right", top=normal), options=PYPI)
    assert findings(wrong)["file-name"].startswith("note")


def test_a_repair_keeps_the_spelling_of_the_version_that_dist_info_has(elf):
    repaired = elf.repair(elf.wheel(elf.extension(calls=[]), version="2026.01.5"))
    assert findings(repaired, *PYPI) == {}


@pytest.mark.parametrize("build", ["", "-1"])
def test_a_variant_label_is_kept_and_fails_only_for_pypi(elf, build):
    text = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: cp310-abi3-linux_x86_64\nBuild: {build[1:]}\n"
    files = {f"{DIST_INFO}/variant.json": '{"variants": {"cu12.8": {}}}', f"{DIST_INFO}/WHEEL": text}
    wheel = elf.wheel(elf.extension(calls=[]), files, metadata='Requires-Dist: a; "nvidia" in variant_namespaces\n')
    wheel = wheel.rename(wheel.with_name(f"demo-1.0{build}-cp310-abi3-linux_x86_64-cu12.8.whl"))
    repaired = elf.repair(wheel)
    assert repaired.name == f"demo-1.0{build}-cp310-abi3-manylinux1_x86_64.manylinux_2_5_x86_64-cu12.8.whl"
    assert wheels.read(repaired, "variant.json") == wheels.read(wheel, "variant.json")
    assert findings(repaired) == {} and cli("show", repaired).status == 0
    assert "variant label `cu12.8`" in findings(repaired, *PYPI)["pypi-tag"]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("demo-1.0-py3-none-any-copy.whl", "file-name"),
        ("demo-1.0-rc1-py3-none-any.whl", "bad-name"),
        ("demo-1.0-py3-none-any-Copy.whl", "bad-name"),
    ],
)
def test_a_renamed_wheel_does_not_pass_for_a_variant(pure, name, code):
    assert list(findings(pure().rename(name))) == [code]


@pytest.mark.parametrize(
    "change", [lambda text: text + f"{DIST_INFO}/licenses/,,\n", lambda text: text.replace(f"{DIST_INFO}/RECORD,,", "")]
)
def test_a_record_that_only_pypi_counts_as_a_mismatch(elf, pure, change):
    wheel = pure()
    wheels.tamper(wheel, {f"{DIST_INFO}/RECORD": change(wheels.read(wheel, "RECORD").decode())})
    assert_trips(wheel, "record", "PyPI", twin=pure(), options=PYPI, severity="warning")
    assert findings(wheel) == {} and installs(elf, wheel)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        (["pkg/tool", "pkg/tool.py", "pkg/tool/a.py"], ["pkg/tool", "pkg/tool.py", "pkg/tools/a.py"]),
        (["pkg/tool/b/a.py", "demo-1.0.data/purelib/pkg/tool"], ["pkg/tool/b/a.py", "demo-1.0.data/scripts/tool"]),
        (["pkg/" + "x" * 300], ["pkg/" + "x" * 255]),
        (["pkg/" + "é" * 128 + "/a"], ["pkg/" + "é" * 127 + "/a"]),
        (["folder/" * 600 + "a"], ["folder/" * 60 + "a"]),
    ],
)
def test_names_that_cannot_be_unpacked(elf, pure, wrong, right):
    wheel, twin = (pure(files=dict.fromkeys(names, "")) for names in (wrong, right))
    assert_trips(wheel, "zip-layout", twin=twin)
    assert installs(elf, twin) and not installs(elf, wheel)


@pytest.mark.parametrize("names", [["tool", "tool/a.py"], ["x" * 300]])
def test_names_that_cannot_be_unpacked_from_an_sdist(names):
    wrong = sdist("wrong", files={f"demo-1.0/{name}": "" for name in names})
    assert_trips(wrong, "sdist-layout", twin=sdist("right", files={"demo-1.0/tool": "", "demo-1.0/Tool/a.py": ""}))


@pytest.mark.parametrize(
    ("names", "tag", "severity"),
    [
        (["pkg/12:00.txt"], "win_amd64", "error"),
        (["pkg/what?"], "any", "warning"),
        (["pkg/aux.py"], "win_amd64", "warning"),
        (["pkg/Tool", "pkg/tool/a.py"], "win_amd64", "error"),
        (["pkg/\u00e9", "pkg/e\u0301"], "macosx_11_0_arm64", "error"),
    ],
)
def test_names_that_only_linux_can_unpack(pure, names, tag, severity):
    files = dict.fromkeys(names, "")
    wheel, twin = pure(files=files, tag=f"py3-none-{tag}"), pure(files=files, tag="py3-none-linux_x86_64")
    assert_trips(wheel, "zip-layout", twin=twin, severity=severity, options=("--ignore", "no-binaries"))


def test_purelib_is_a_warning_only_if_it_parts_the_native_code(elf):
    library = elf.library()
    whole = elf.pack({"demo-1.0.data/purelib/pkg/libdep.so": library})
    parted = elf.pack({"demo-1.0.data/purelib/pkg/libdep.so": library, "pkg/libother.so": elf.library("other")})
    assert [findings(wheel)["purelib"].split()[0] for wheel in (whole, parted)] == ["note", "warning"]


def test_a_comment_that_only_pypi_minds_is_a_note(elf, pure):
    wheel = pure()
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.filelist[0].comment, archive.comment = b"remark", b""
    assert_trips(wheel, "zip-layout", "has a comment", twin=pure(), options=PYPI)
    assert findings(wheel)["zip-layout"].startswith("note") and installs(elf, wheel)


@pytest.mark.parametrize(("kind", "expected"), [("text/x-rst", ["description"]), ("text/markdown", [])])
def test_a_huge_description_is_not_rendered_and_that_is_said(pure, monkeypatch, kind, expected):
    monkeypatch.setattr("readme_renderer.rst.render", lambda *_, **__: pytest.fail("it would take minutes"))
    found = findings(pure(f"Description-Content-Type: {kind}\n\n" + "A line.\n\n" * (6 << 20)))
    assert list(found) == expected
    assert all(text.startswith("warning") and "is not checked" in text for text in found.values())


@pytest.mark.parametrize("rest", [b"\n\xff\n", b"Description: one\n\ntwo\n"])
def test_a_description_that_is_not_utf_8_or_is_given_twice(pure, rest):
    text = b"Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n" + rest
    assert_trips(pure(files={f"{DIST_INFO}/METADATA": text}), "bad-metadata", "description", twin=pure("\ntwo\n"))


def test_metadata_versions_compare_as_numbers(pure):
    folder = pure("Requires-Dist: numpy\n").parent
    sdist(folder, files={"demo-1.0/PKG-INFO": "Metadata-Version: 2.10\nName: demo\nVersion: 1.0\n"})
    assert "release" in findings(folder)


def test_record(pure):
    assert_trips(wheels.tamper(pure(), {"pkg/__init__.py": "x"}), "record", twin=pure())
    assert_trips(wheels.tamper(pure(), extra=[("pkg/new.py", "")]), "unrecorded", twin=pure())


def test_symlinks(pure):
    wheel = wheels.with_symlinks(pure(files={"pkg/link": "target"}), {"pkg/link": "target"})
    assert_trips(wheel, "symlink", twin=pure())


@pytest.mark.parametrize(
    "change",
    [lambda d: b"#!/bin/sh\n" + d, lambda d: d + b"more", lambda d: d.replace(b"pkg/__init__", b"pkg/__evil__", 1)],
)
def test_zip_layouts_that_pypi_refuses(pure, change):
    wheel = pure()
    wheel.write_bytes(change(wheel.read_bytes()))
    assert_trips(wheel, "zip-layout", twin=pure(), options=PYPI)
    assert findings(wheel)["zip-layout"].startswith("warning")


def test_names_that_differ_only_by_case(pure):
    assert_trips(pure(files={"pkg/a.py": "", "pkg/A.py": ""}), "zip-layout", "installed over", twin=pure())


@pytest.mark.parametrize("text", ["no section", "[console_scripts]\n../x = a:b", "[console_scripts]\nx = a b"])
def test_entry_points(pure, text):
    file = f"{DIST_INFO}/entry_points.txt"
    assert_trips(
        pure(files={file: text}), "entry-points", twin=pure(files={file: "[console_scripts]\nx-y = a.b:c [d]\n"})
    )


def test_duplicates_and_size(pure):
    data = random.Random(0).randbytes(1 << 20)
    twice, once = pure(files={"pkg/a": data, "pkg/b": data}), pure(files={"pkg/a": data, "pkg/b": data[::-1]})
    assert_trips(twice, "duplicate-file", "pkg/b", severity="note", twin=once)
    assert_trips(once, "too-large", twin=pure(), options=("--max-size", "2MB"))


def test_pypis_size_limit(pure):
    wheel = pure(files={"pkg/big": bytes(101 << 20)}, method=zipfile.ZIP_STORED)
    assert_trips(wheel, "too-large", twin=pure(), options=PYPI, severity="warning")
    assert findings(wheel, *PYPI, "--max-size", "100MiB")["too-large"].startswith("error")
    assert findings(wheel) == findings(wheel, *PYPI, "--max-size", "200MB") == {}


@pytest.mark.parametrize(
    "options",
    [
        {"files": {"other/file": ""}},
        {"files": {"demo-1.0/../file": ""}},
        {"files": {"demo-1.0/pyproject.toml": None}},
        {"files": {"demo-1.0/PKG-INFO": None}},
        {"links": [("demo-1.0/link", "../../etc/passwd")]},
    ],
)
def test_sdist_layout(options):
    assert_trips(sdist("wrong", **options), "sdist-layout", twin=sdist("right", links=[("demo-1.0/link", "PKG-INFO")]))


@pytest.mark.parametrize("keep", [5, 100, -4])
def test_a_truncated_sdist(keep):
    path = sdist("dist")
    path.write_bytes(path.read_bytes()[:keep])
    assert list(findings(path)) == ["bad-archive"]


@pytest.mark.parametrize(
    ("other", "agrees"),
    [
        ({"metadata": "Requires-Dist: NumPy >= 1\n"}, True),
        ({"metadata": "Dynamic: Requires-Dist\n"}, True),
        ({"metadata": "Requires-Dist: numpy>=2\n"}, False),
        ({"metadata": "Requires-Dist: numpy>=1\n", "top": "demo-1.1"}, False),
        ({"metadata": "Requires-Dist: numpy>=1\n", "top": "other-1.0"}, False),
    ],
)
def test_a_set_of_files_is_one_release(pure, other, agrees):
    folder = pure("Requires-Dist: numpy>=1\n").parent
    sdist(folder, **other)
    assert list(findings(folder)) == ([] if agrees else ["release"])


def test_all_findings_come_at_once_and_read_well(elf, simple):
    wheel = elf.wheel(elf.extension("-Wl,-z,execstack,-rpath,/build"), metadata="License-File: L\n")
    outcome = cli("check", wheel)
    assert outcome.out.startswith(f"FAILED {wheel}: 3 errors, 1 warning")
    assert "\n  error[missing-library]: libdep.so: is needed by" in outcome.out
    *errors, warning = re.findall(r"\w+\[([\w-]+)\]", outcome.out)
    assert (sorted(errors), warning) == (["executable-stack", "license-file", "missing-library"], "stray-rpath")


def test_ignoring(elf, simple):
    assert findings(simple, "--ignore", "missing-library") == {}
    outcome = cli("check", simple, "--ignore", "missing-libary")
    assert outcome.status == 2 and "Did you mean 'missing-library'?" in outcome.err
    Path("pyproject.toml").write_text('[tool.truewheel]\nignore = ["missing-library", "bad-metadata"]\n')
    assert findings(simple) == {}
    assert list(findings(wheels.tamper(simple, {f"{DIST_INFO}/WHEEL": None}))) == ["unchecked"]


def test_github_annotations_are_one_line_each(pure, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    outcome = cli("check", pure("License-File: 100%\n ::stop-commands::x\n"))
    assert all(line.startswith("::error title=") for line in outcome.err.splitlines())
    assert "100%25%0A" in outcome.err
    assert not [line for line in outcome.out.splitlines() if line.lstrip().startswith("::")]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_name_that_looks_like_a_workflow_command_stays_text(pure, monkeypatch, options):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    name = "::error::a ###[error]b"
    outcome = cli("check", wheels.tamper(pure(), extra=[(name, "")]), *options)
    assert "[error]b" in outcome.out and "[error]b" in outcome.err and "##[" not in outcome.out + outcome.err
    assert all(re.match("::(error|warning) title=", line) for line in outcome.err.splitlines())
    assert not re.search(r"(?m)^\s*::", outcome.out)
    assert not options or json.loads(outcome.out)["files"][0]["findings"][0]["file"] == name


def test_the_api_and_empty_folders(simple, tmp_path):
    result = truewheel.check(simple, "absent.whl")
    assert (result.ok, [file.findings[0].code for file in result.files]) == (False, ["missing-library", "io"])
    (tmp_path / "empty").mkdir()
    assert cli("check", "empty").status == 1


def test_absurd_numbers(pure):
    assert list(findings(pure(f"Requires-Python: >={'9' * 5000}\n"))) == ["bad-metadata"]
    header = tarfile.TarInfo("././@LongLink")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 1 << 50
    Path("demo-1.0.tar.gz").write_bytes(gzip.compress(header.tobuf(tarfile.GNU_FORMAT)))
    assert list(findings("demo-1.0.tar.gz")) == ["bad-archive"]


def test_a_script_that_names_no_function(elf):
    files = {"demo-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = pkg\n"}
    assert "entry-points" in findings(elf.pack(files, "py3-none-any"))
