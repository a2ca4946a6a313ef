"""Commands, flags, exit statuses and environment variables."""

import base64
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.rigs import run
from support.workshop import cli

ABSENT = "absent-1.0-py3-none-any.whl"

# Each flag's spellings are joined by commas. After "=" comes a value that it takes, or each of its choices.
COMMON = "-j,--jobs=1 -q,--quiet -v,--verbose"
GRAPH = "-L,--lib-path=. --sysroot=. --external=lib* --include=liba.so --provided-by=a --data=a/* --support=glibc=2.28"
REPAIR = f"{GRAPH} --no-rename=lib* --max-size=15MB --strip=all|debug"
CHECK = "--ignore=abi3 --external=lib* --data=a/* --support=musl=1.2,macos=11.0,cpu=x86-64-v3 --max-size=100MiB"
TEST = "--test=true --test-requires=a"
BACKEND = "--variant=npu --sdk=absent -C,--config-setting=key=value --no-isolation --python={python}"
ACCESS = """
    -r,--repository={url} --repository-url={url} -u,--username=a -p,--password=b --cert={file} --client-cert={file}
    --config-file={file} --non-interactive --attestations -c,--comment=text
"""
FOLDERS = "-w,--wheel-dir=out -L,--lib-sdir=.libs"
AUDITWHEEL = "--disable-isa-ext-check --allow-pure-python-wheel --ldpaths=."
DELVEWHEEL = """
    --add-path=. --include,--add-dll=a.dll --exclude,--no-dll=a.dll -v
    --ignore-existing --ignore-in-wheel --analyze-existing --analyze-existing-exes
"""

# A call that gets past its command line and then ends at once, its exit status, and the flags that go in at "@".
CALLS = [
    (f"repair {ABSENT} @", 1, f"-w,--wheel-dir=out --dry-run {REPAIR} --no-config {COMMON}"),
    (f"show {ABSENT} @", 1, f"--json --html=page.html --why=liba {GRAPH} --no-config {COMMON}"),
    (f"check {ABSENT} @", 1, f"--for=pypi --strict --json {CHECK} --no-config {COMMON}"),
    (
        f"verify {ABSENT} @",
        1,
        f"""--python={{python}} --runner=env --timeout=1.5 --json {TEST} --skip=a.* -L,--lib-path=. --external=lib*
        --data=a/* --no-config {COMMON}""",
    ),
    ("build project --sdk absent @", 1, f"{BACKEND} -o,--out-dir=out --local {TEST} {REPAIR} {COMMON}"),
    ("build broken --no-isolation @", 1, "--no-config"),
    ("develop project --sdk absent --python {python} @", 1, f"{BACKEND} {COMMON}"),
    ("env project @", 0, f"--variant=npu --shell=sh|powershell --json --local {COMMON}"),
    ("init project @", 0, "--library=Face"),
    (
        f"publish {ABSENT} --repository-url {{url}} --rehearse {{url}}rehearsal/ @",
        1,
        f"""{ACCESS} --index-url=none --rehearse={{url}}other/ --trusted-publishing=auto|always|never --allow-http
        --several-releases --dry-run {CHECK} {TEST} --no-config {COMMON}""",
    ),
    (f"auditwheel @ show {ABSENT}", 1, "-v,--verbose"),
    (f"auditwheel show {ABSENT} @", 1, f"--json {AUDITWHEEL}"),
    (
        f"auditwheel repair {ABSENT} @",
        1,
        f"""{FOLDERS} --plat=auto|manylinux2014_x86_64|manylinux_2_28_aarch64|musllinux_1_2_x86_64 --only-plat
        --exclude=liba.so -z,--zip-compression-level=0|9 --strip {AUDITWHEEL}""",
    ),
    (
        f"delocate-wheel {ABSENT} @",
        1,
        f"""{FOLDERS} -v,--verbose -e,--exclude=liba --require-archs=universal2|intel|x86_64,arm64 -k,--check-archs
        --sanitize-rpaths --ignore-missing-dependencies --require-target-macos-version=11.0""",
    ),
    (f"delocate-listdeps {ABSENT} @", 1, "-a,--all -d,--depending -v,--verbose"),
    (f"delvewheel show {ABSENT} @", 1, DELVEWHEEL),
    (
        f"delvewheel repair {ABSENT} @",
        1,
        f"""{FOLDERS} {DELVEWHEEL} --no-mangle=a.dll --no-mangle-all --namespace-pkg=a --strip --with-mangle
        --no-diagnostic""",
    ),
    (f"twine @ check {ABSENT}", 1, "--no-color"),
    (f"twine check {ABSENT} @", 1, "--strict"),
    (
        f"twine upload {ABSENT} --repository-url {{url}} @",
        1,
        f"{ACCESS} --skip-existing --verbose --disable-progress-bar",
    ),
]
DIALECTS = ["auditwheel", "delocate-wheel", "delocate-listdeps", "delvewheel", "twine"]


@pytest.mark.parametrize(("call", "status", "flags"), CALLS, ids=[call for call, _, _ in CALLS])
def test_flags_are_accepted(call, status, flags, wrapper, server, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "")  # So that what --no-color sets is undone.
    Path("empty").write_text("")
    Path("broken").mkdir()
    Path("broken/pyproject.toml").write_text('[build-system]\nrequires = []\nbuild-backend = "absent"\n')
    before, after = (part.split() for part in call.split("@"))
    blanks = {"python": sys.executable, "url": server.upload_url, "file": tmp_path / "empty"}

    def assert_status(expected, *words):
        outcome = cli(*(word.format(**blanks) for word in (*before, *words, *after)))
        assert outcome.status == expected, (words, outcome)

    assert_status(status)
    assert_status(2, "--no-such-flag")
    assert_status(0, "-h")
    assert_status(0, "--help")
    for flag in flags.split():
        spellings, _, values = flag.partition("=")
        for spelling in spellings.split(","):
            assert_status(2 if values else status, spelling)
            for value in values.split("|") if values else ():
                assert_status(status, spelling, value)


@pytest.mark.parametrize("flag", ["-V", "--version"])
def test_version(flag):
    assert run(sys.executable, "-m", "truewheel", flag).stdout == f"truewheel {truewheel.__version__}\n"
    for dialect in DIALECTS:
        outcome = cli(dialect, flag)
        assert outcome.status == 0 and truewheel.__version__ in outcome.out


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion(shell):
    outcome = cli("completion", shell)
    assert outcome.status == 0 and "repair" in outcome.out


def test_default_folders_and_several_files(raw, libs, wrapper, monkeypatch):
    other = wheels.pack("other", {"pkg/_ext.so": wheels.read(raw, "_ext.so")}, "cp310-abi3-linux_x86_64", name="other")
    assert cli("repair", raw, other, "-L", libs).status == 0
    assert len(cli("show", "wheelhouse/*.whl", "--json").json) == 2
    monkeypatch.chdir(wrapper)
    assert cli("init").status == 0 and Path("wrapper/_truewheel_loader.py").is_file()


def test_repeated_flags_add_up(raw, libs):
    assert cli("show", raw, "-L", libs, "-L", ".").status == 0
    assert cli("check", raw, "--external", "libdep.so", "--external", "other").status == 0
    assert cli("check", raw, "--ignore", "missing-library", "--ignore", "abi3").status == 0


def test_exit_statuses_of_the_process(raw, libs):
    def finish(*arguments):
        finished = run(sys.executable, "-m", "truewheel", *arguments, check=False)
        return finished.returncode, bool(finished.stdout)

    assert finish("repair", raw, "-L", libs) == (0, True)
    assert finish("repair", raw) == (1, False)
    assert finish("repair", raw, "--max-size", "large") == (2, False)
    assert finish("no-such-command") == finish() == (2, False)


def test_exit_statuses_of_the_judging_commands(raw, repaired):
    for command in ("show", "check", "verify"):
        assert (cli(command, repaired).status, cli(command, raw).status, cli(command).status) == (0, 1, 2)
    assert cli("check", repaired, "--strict").status == 1
    assert cli("check", repaired, "--strict", "--ignore", "unlicensed").status == 0
    assert cli("auditwheel", "show", raw).status == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_an_interrupt_exits_130(repaired, tmp_path, number):
    command = [sys.executable, "-m", "truewheel", "verify", repaired, "--test", "touch {project}/started; sleep 30"]
    # A shell's background job inherits an ignored SIGINT.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while process.poll() is None and not (tmp_path / "started").exists():
            time.sleep(0.02)
        process.send_signal(number)
        assert process.wait() == 130


def test_source_date_epoch_and_ld_library_path(elf, raw, libs, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libs))
    with zipfile.ZipFile(elf.repair(raw, search=False)) as archive:
        assert {info.date_time for info in archive.infolist()} == {(2023, 11, 14, 22, 13, 20)}


def test_auditwheel_variables(raw, libs, monkeypatch):
    monkeypatch.setenv("AUDITWHEEL_LD_LIBRARY_PATH", str(libs))
    monkeypatch.setenv("AUDITWHEEL_PLAT", "manylinux_2_28_x86_64")
    sizes = []
    for level in "09":
        monkeypatch.setenv("AUDITWHEEL_ZIP_COMPRESSION_LEVEL", level)
        assert cli("auditwheel", "repair", raw, "--only-plat").status == 0
        (output,) = Path("wheelhouse").iterdir()
        assert wheels.platform_tags(output) == ["manylinux_2_28_x86_64"]
        sizes.append(output.stat().st_size)
    assert sizes[0] > sizes[1]


def test_github_actions_gets_annotations(raw, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    outcome = cli("check", raw)
    assert any(line.startswith("::error ") for line in (outcome.out + outcome.err).splitlines())


@pytest.mark.parametrize("command", [["publish"], ["twine", "upload"]], ids=" ".join)
@pytest.mark.parametrize("variable", ["TWINE_REPOSITORY_URL", "TWINE_REPOSITORY"])
def test_twine_variables(repaired, server, command, variable, monkeypatch):
    # With the variable overlooked, the default repository is this server too, at a path that gives it away.
    Path(".pypirc").write_text(f"[pypi]\nrepository = {server.url}/wrong/\n[own]\nrepository = {server.upload_url}\n")
    monkeypatch.setenv(variable, server.upload_url if variable.endswith("URL") else "own")
    assert cli(*command, repaired).status == 0
    assert ("POST", "/legacy/", "Basic " + base64.b64encode(b"alice:s3cret").decode()) in server.requests
