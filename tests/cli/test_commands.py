import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.rigs import REPOSITORY, read_until_closed, run
from support.workshop import cli

HYPOT = "#include <math.h>\nvolatile double x = 42; int dep(void) { return hypot(x, x - 42); }"


def snapshot(elf, text):
    text = re.sub(r"\d+(\.\d)? k?B", "SIZE", text.replace(str(elf.root), "."))
    return re.sub(r"-[0-9a-f]{12}", "-MARK", re.sub(r" +SIZE", " SIZE", text))


@pytest.fixture
def wheel(elf):
    elf.library("leaf", value=0)
    elf.library("dep", HYPOT, "-lm", "-Wl,--no-as-needed", "-lleaf")
    return elf.wheel(elf.extension())


def test_what_a_repair_prints(elf, wheel):
    outcome = cli("repair", wheel, "-L", elf.libs)
    assert outcome.status == 0 and outcome.err.startswith("warning: libdep.so, libleaf.so: no owner is known")
    assert snapshot(elf, outcome.out) == (
        "demo-1.0-cp310-abi3-linux_x86_64.whl\n"
        "  bundled   2 libraries, SIZE: libdep.so, libleaf.so\n"
        "  tag       manylinux_2_35_x86_64\n"
        "  because   _ext.so → libdep.so needs hypot@GLIBC_2.35\n"
        "  wrote     wheelhouse/demo-1.0-cp310-abi3-manylinux_2_35_x86_64.whl (SIZE)\n"
    )
    assert (
        cli("repair", wheel, "-L", elf.libs, "-q").out == "wheelhouse/demo-1.0-cp310-abi3-manylinux_2_35_x86_64.whl\n"
    )


def test_a_dry_run_prints_the_plan_and_writes_nothing(elf, wheel):
    text = snapshot(elf, cli("repair", wheel, "-L", elf.libs, "--dry-run").out)
    assert "./build/lib/libdep.so → demo.libs/libdep-MARK.so\n" in text
    assert "  edit      pkg/_ext.so\n" in text
    assert not Path("wheelhouse").exists()


def test_what_show_prints(elf, wheel):
    text = snapshot(elf, cli("show", wheel, "-L", elf.libs).out)
    assert (
        "Dependencies\n"
        "  pkg/_ext.so SIZE\n"
        "  └─ libdep.so SIZE  ./build/lib/libdep.so\n"
        "     └─ libleaf.so SIZE  ./build/lib/libleaf.so\n"
        "  from the system: libc.so.6, libm.so.6\n"
    ) in text
    assert " SIZE  libraries to bundle  2 files\n" in text
    assert text.endswith(
        "  claims    linux_x86_64\n"
        "  earns     manylinux_2_35_x86_64, once 2 libraries are bundled\n"
        "  because   _ext.so → libdep.so needs hypot@GLIBC_2.35\n"
        "  backport  could go down to glibc 2.17, with `--backport --support glibc=2.17`\n"
    )


def test_show_gives_no_tag_while_a_library_is_missing(wheel):
    outcome = cli("show", wheel)
    assert outcome.status == 1
    assert "libdep.so  NOT FOUND" in outcome.out and "earns     unknown" in outcome.out


def test_show_a_bare_library_as_json(elf, wheel):
    (shown,) = cli("show", elf.libs / "libdep.so", "-L", elf.libs, "--json").json
    assert list(shown) == [
        "path",
        "system",
        "claimed_tags",
        "tags",
        "reasons",
        "roots",
        "libraries",
        "shares",
        "findings",
        "backport",
        "backport_reach",
        "debug_size",
    ]
    assert shown["reasons"] == [{"chain": ["libdep.so"], "needs": "hypot@GLIBC_2.35", "platform": "glibc 2.35"}]
    assert [library["name"] for library in shown["libraries"]] == ["libdep.so", "libleaf.so"]


def test_show_refuses_other_files(elf):
    outcome = cli("show", elf.source("int x;"))
    assert outcome.status == 1 and "neither a wheel nor a binary" in outcome.err


@pytest.mark.parametrize("page", ["dist/a-1.0-py3-none-any.whl", "dist/liba.so", ".", "", "new/", "dist"])
def test_a_page_never_replaces_another_kind_of_file(page):
    first, second = (wheels.pack("dist", {"a.py": ""}, "py3-none-any", name=name) for name in "ab")
    Path("dist/liba.so").write_bytes(before := first.read_bytes())
    outcome = cli("show", "--html", page, second)
    assert outcome.status == 2 and "is not a name for an HTML report" in outcome.err
    assert first.read_bytes() == Path("dist/liba.so").read_bytes() == before
    assert [cli("show", "--html", "page.html", second).status for _ in range(2)] == [0, 0]


def test_why_answers_for_every_kind_of_library(elf, wheel):
    repaired = elf.repair(wheel, "--external", "libleaf.so")

    def why(name):
        return snapshot(elf, cli("show", repaired, "--why", name).out)

    assert "because   _ext.so → libdep-MARK.so\n" in why("libdep.so")
    assert why("libleaf.so") == (
        "libleaf.so  external: users' machines must provide it\n"
        "  because   _ext.so → libdep-MARK.so → libleaf.so\n"
        "  needed by libdep-MARK.so\n"
    )
    assert why("libm.so").startswith("libm.so.6  the system provides it\n")
    assert cli("show", wheel, "--why", "libdep").out.startswith("libdep.so  NOT FOUND\n")


def test_why_fails_aloud(elf, wheel):
    outcome = cli("show", wheel, "--why", "_ext.so")
    assert outcome.status == 1 and "error: libdep.so" in outcome.err
    outcome = cli("show", wheel, "-L", elf.libs, "--why", "nonesuch", "--json")
    assert (outcome.status, outcome.json) == (1, []) and "error: nonesuch" in outcome.err


@pytest.mark.parametrize(
    "line",
    [
        "check any.whl --token pypi-Secret1",
        "check --token=pypi-Secret1 any.whl",
        "check any.whl -tpypi-Secret1",
        "--token pypi-Secret1 check any.whl",
        "twine --token pypi-Secret1 check any.whl",
        "twine upload any.whl -u al pypi-Secret1",
    ],
)
def test_a_wrong_call_repeats_no_value(line):
    outcome = cli(*line.split())
    assert outcome.status == 2 and "Secret1" not in outcome.err


def test_check_takes_a_list_too():
    wheel = wheels.pack("dist", {"a.py": ""}, "py3-none-any")
    assert truewheel.check([wheel]) == truewheel.check(wheel)


def test_several_wheels_with_one_failure_and_an_unexpanded_glob(elf, wheel):
    ext = elf.extension()
    for name in ("one", "two"):
        wheels.pack("dist", {f"{name}/_ext.so": ext}, elf.default_tag, name=name)
    Path("dist/bad-1.0-py3-none-any.whl").write_text("no")
    assert cli("repair", "dist/*.whl", "-L", elf.libs).status == 1
    assert sorted(name.split("-")[0] for name in os.listdir("wheelhouse")) == ["one", "two"]


def test_two_inputs_never_share_an_output(elf, wheel):
    outcome = cli("repair", wheel, elf.wheel(elf.extension(), {"pkg/other.py": ""}), "-L", elf.libs)
    assert outcome.status == 1 and "would replace" in outcome.err
    assert "pkg/other.py" not in wheels.members(next(Path("wheelhouse").iterdir()))


def test_max_size_names_the_largest(elf, wheel):
    assert re.search(r"over the limit of 2.0 kB.*libdep.so", elf.refusal(wheel, "--max-size", "2kB"))
    elf.repair(wheel, "--max-size", "1 MiB")


def test_the_api_returns_data_and_raises_one_error(elf, wheel):
    result = truewheel.repair(wheel, "out", lib_path=[elf.libs])
    assert isinstance(result, truewheel.RepairResult)
    assert (result.output.stat().st_size, result.tags) == (result.size, truewheel.show(result.output).tags)
    with pytest.raises(truewheel.TruewheelError) as caught:
        truewheel.repair(wheel)
    assert [(finding.code, finding.file) for finding in caught.value.findings] == [("missing-library", "libdep.so")]
    assert all(getattr(truewheel, name) for name in truewheel.__all__)


class TestConfiguration:
    def write(self, text):
        Path("pyproject.toml").write_bytes(text.encode())

    def test_it_is_read_and_flags_win(self, wheel):
        self.write('\ufeff[tool.truewheel]\r\nlib-path = ["build/lib"]\r\nsupport = { glibc = "2.28" }\r\n')
        assert "support for 2.28 is declared" in cli("repair", wheel).err
        assert cli("repair", wheel, "--support", "glibc=2.35").status == 0
        assert "was not found" in cli("repair", wheel, "--no-config").err

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ('externals = ["x"]', "Did you mean 'external'?"),
            ('max_size = "1 MB"', "Did you mean 'max-size'?"),
            ("support = { glibc = 2.30 }", 'Give it as a string, like `glibc="2.28"`'),
            ('support = { glib = "2.28" }', "Did you mean 'glibc'?"),
            ('max-size = "big"', "is not a size"),
            ("external = [1]", "expected a list of names"),
            ("external = [", "is not valid TOML"),
        ],
    )
    def test_mistakes(self, text, cause):
        self.write(f"[tool.truewheel]\n{text}\n")
        outcome = cli("repair", "any.whl")
        assert outcome.status == 2 and "pyproject.toml" in outcome.err and cause in outcome.err


@pytest.mark.parametrize("options", [["--support", "2.28"], ["-j", "0"], ["-L", "absent"], ["--nonsense"]])
def test_a_wrong_call_is_exit_2(options):
    assert cli("repair", "any.whl", *options).status == 2


def test_a_progress_bar_on_a_terminal_and_none_in_a_pipe(elf, wheel):
    pty = pytest.importorskip("pty")
    command = [sys.executable, "-m", "truewheel", "repair", str(wheel), "-L", str(elf.libs)]
    assert "Compressing" not in run(*command).stderr
    reader, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.DEVNULL, env=environment) as process:
        os.close(terminal)
        seen = read_until_closed(reader)
    assert process.returncode == 0 and b"Compressing" in seen


def test_output_survives_an_ascii_terminal(elf, wheel):
    result = run(sys.executable, "-m", "truewheel", "show", wheel, "-L", elf.libs, env={"PYTHONIOENCODING": "ascii"})
    assert "_ext.so -> libdep.so" in result.stdout


def test_version_imports_nothing_heavy():
    result = run(sys.executable, "-X", "importtime", "-m", "truewheel", "--version")
    assert result.stdout == f"truewheel {truewheel.__version__}\n"
    assert not re.search(r"argparse|dataclasses|packaging|rich", result.stderr)


def test_our_own_wheel_repairs_outside_the_checkout(elf, wheel):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", elf.root / "ours", cwd=REPOSITORY)
    (ours,) = (elf.root / "ours").iterdir()
    wheels.install(ours, elf.root / "tool")
    site = elf.root / "tool/pure/site-packages"
    code = "import truewheel.cli as c; print(c.__file__, flush=True); c.run()"
    output = run(sys.executable, "-c", code, "repair", "-q", wheel, "-L", elf.libs, env={"PYTHONPATH": site}).stdout
    location, repaired = output.split()
    assert location.startswith(str(site))
    assert elf.value(elf.root / repaired) == 42
