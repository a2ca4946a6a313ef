import os
import zipfile
from pathlib import Path

import pytest

from support import elf as tools
from support import wheels
from support.elf import bundled, complaints, value_in
from support.indexes import mock_index
from support.macho import BOTH
from support.pe import bundled as bundled_dll
from support.pe import parse
from support.pe import value_in as windows_value_in
from support.rigs import REPOSITORY, rig, run
from support.workshop import cli


def output(*arguments, folder="out"):
    outcome = cli(*arguments)
    assert outcome.status == 0, outcome.err
    (wheel,) = Path(folder).iterdir()
    return wheel


def bundle(wheel):
    return wheels.manifest(wheel)["bundled"]


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"auditwheel repair {flag}"
            for flag in ("--no-update-tags", "--patcher=none", "--plat=linux_x86_64", "--unheard-of")
        ),
        *(f"auditwheel repair --plat={tag}" for tag in ("manylinux_2_82_x86_64", "manylinux_2_28_x86", "manylinux")),
        *(f"delocate-wheel {flag}" for flag in ("--executable-path=x", "--no-sanitize-rpaths")),
        *(f"delvewheel repair {flag}" for flag in ("--custom-patch", "--include-imports")),
        *(f"twine upload {flag}" for flag in ("-s", "--sign", "--sign-with=gpg", "--identity=x")),
    ],
)
def test_a_flag_that_is_not_honoured_is_refused_by_name(line):
    *command, flag = line.split()
    outcome = cli(*command, "any.whl", flag)
    assert outcome.status == 2 and flag.partition("=")[0] in outcome.err


@pytest.mark.parametrize(
    "line",
    ["auditwheel lddtree a.so", "delvewheel needed a.dll", "delvewheel replace-needed -change a b c", "twine register"],
)
def test_a_subcommand_that_is_not_honoured_is_refused_by_name(line):
    outcome = cli(*line.split())
    assert outcome.status == 2 and f"{' '.join(line.split()[:2])}: is not supported" in outcome.err


def test_hints_name_what_the_dialect_takes(simple, win):
    assert cli("auditwheel", "repair", simple).err.endswith(
        "hint: Add its folder with `AUDITWHEEL_LD_LIBRARY_PATH`, or the target's root with `sysroot` in "
        "[tool.truewheel]. If users' machines provide it, use `--exclude libdep.so`; "
        "if another wheel does, `provided-by` in [tool.truewheel].\n"
    )
    for command in (["auditwheel", "show"], ["twine", "check"]):
        outcome = cli(*command, simple)
        assert 'use `external = ["libdep.so"]` in [tool.truewheel]' in outcome.out + outcome.err
    win.library()
    assert "with `--add-path DIR`" in cli("delvewheel", "repair", win.wheel(win.extension())).err
    outcome = cli("twine", "upload", "--repository-url", "http://index.invalid/", simple)
    assert "with `truewheel publish --allow-http`" in outcome.err


@pytest.mark.parametrize(
    "line", ["auditwheel -V", "delocate-wheel --version", "delocate-listdeps --version", "twine --version"]
)
def test_versions(line):
    assert cli(*line.split()).out.startswith("truewheel ")


class TestAuditwheel:
    @pytest.fixture
    def repair(self, elf, simple, monkeypatch):
        monkeypatch.setenv("AUDITWHEEL_LD_LIBRARY_PATH", f"/absent:{elf.libs}")
        return lambda *options: output("auditwheel", "-vv", "repair", "-w", "out", simple, *options)

    def test_cibuildwheels_default(self, elf, repair, monkeypatch):
        monkeypatch.setenv("AUDITWHEEL_PLAT", "manylinux_2_28_x86_64")
        wheel = repair()
        assert wheels.platform_tags(wheel) == ["manylinux1_x86_64", "manylinux_2_28_x86_64", "manylinux_2_5_x86_64"]
        assert elf.value(wheel) == 42

    def test_only_plat_and_lib_sdir(self, elf, repair):
        wheel = repair("--plat", "manylinux2014_x86_64", "--only-plat", "-L", "_libs", "--disable-isa-ext-check")
        assert wheels.platform_tags(wheel) == ["manylinux2014_x86_64", "manylinux_2_17_x86_64"]
        assert next(iter(bundle(wheel))).startswith("demo_libs/") and elf.value(wheel) == 42

    @pytest.mark.parametrize("plat", ["manylinux2014_aarch64", "musllinux_1_2_x86_64", "manylinux_2_17_x86_64"])
    def test_a_plat_that_is_not_met(self, elf, plat):
        wheel = elf.pack({"pkg/tool": elf.compile(elf.output("tool"), "int main(void) {}")})
        outcome = cli("auditwheel", "repair", "--plat", plat, wheel)
        assert outcome.status == 1 and plat in outcome.err

    def test_exclude_and_compression(self, repair, monkeypatch):
        monkeypatch.setenv("AUDITWHEEL_ZIP_COMPRESSION_LEVEL", "0")
        record = zipfile.ZipFile(wheel := repair("--exclude", "libdep*")).infolist()[-1]
        assert bundle(wheel) == {} and record.compress_size > record.file_size
        record = zipfile.ZipFile(repair("-z", "9")).infolist()[-1]
        assert record.compress_size < record.file_size

    def test_ldpaths_replaces_the_usual_search(self, elf, simple, monkeypatch):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(elf.libs))
        assert cli("auditwheel", "repair", "--ldpaths", elf.root, simple).status == 1
        assert bundle(output("auditwheel", "repair", "--ldpaths", elf.libs, simple, folder="wheelhouse"))

    def test_pure_wheels_and_show(self, elf, simple):
        pure = elf.pack({"pkg/__init__.py": ""}, "py3-none-any")
        assert [cli("auditwheel", command, pure).status for command in ("show", "repair")] == [1, 1]
        assert (
            output("auditwheel", "repair", "-w", "out", "--allow-pure-python-wheel", pure).read_bytes()
            == pure.read_bytes()
        )
        assert "libdep.so" in cli("auditwheel", "show", simple).out
        tags = [
            cli("auditwheel", "show", "--json", wheel).json["overall_tag"] for wheel in (simple, elf.repair(simple))
        ]
        assert tags == ["linux_x86_64", "manylinux_2_5_x86_64"]

    def test_a_platform_wheel_without_binaries_is_not_pure(self, elf):
        hollow = elf.pack({"pkg/__init__.py": ""}, "py3-none-linux_x86_64")
        for command in ("repair", "show"):
            outcome = cli("auditwheel", command, "--allow-pure-python-wheel", hollow)
            assert outcome.status == 1 and "holds no native code" in outcome.err
        assert not Path("wheelhouse").exists()

    def test_the_output_may_replace_the_input(self, elf, repair):
        wheel = repair()
        assert output("auditwheel", "repair", "--strip", "-w", "out", wheel) == wheel
        site = elf.install(wheel)
        assert ".symtab" not in run("readelf", "-S", site / "pkg/_ext.so").stdout and value_in(site) == 42

    def test_flags_that_change_nothing_here_and_abbreviations(self, repair, monkeypatch):
        plain = repair().read_bytes()
        monkeypatch.setenv("AUDITWHEEL_PATCHER", "lief-patchelf")
        assert repair().read_bytes() == repair("--patcher", "patchelf", "--wheel", "out").read_bytes() == plain

    @pytest.mark.parametrize(
        ("changes", "extra", "text"),
        [
            ({"pkg/__init__.py": "edited = 1"}, [], b"edited = 1"),
            ({}, [("pkg/__init__.py", "appended = 1")], b"appended = 1"),
            ({}, [("./", ""), ("./pkg//__init__.py", "spelt = 1")], b"spelt = 1"),
            ({"pkg/__init__.py": None}, [("pkg/other/__init__.py", "moved = 1")], b"moved = 1"),
            ({"demo-1.0.dist-info/RECORD": "one,two"}, [], b""),
            ({"demo-1.0.dist-info/RECORD": None}, [], b""),
        ],
    )
    def test_a_wheel_that_was_edited_after_the_build(self, elf, simple, repair, changes, extra, text):
        elf.refusal(wheels.tamper(simple, changes, extra))
        assert elf.repair(simple, "--rewrite-record").read_bytes() == (wheel := repair()).read_bytes()
        assert "If the wheel was not edited on purpose" in elf.last.err
        assert wheels.read(wheel, "/__init__.py") == text and elf.value(wheel) == 42

    @pytest.mark.parametrize("name", ["./../evil", ".//../evil", "//etc/evil", "pkg/./../../evil"])
    def test_a_member_that_escapes_is_still_refused(self, simple, name):
        outcome = cli("auditwheel", "repair", wheels.tamper(simple, extra=[(name, "")]))
        assert outcome.status == 1 and "is not a plain relative path" in outcome.err

    def test_a_damaged_member_is_not_taken_for_an_edited_one(self, elf):
        files = {"pkg/_ext.so": elf.extension(calls=[]), "pkg/a.txt": "original"}
        wheel = elf.pack(files, method=zipfile.ZIP_STORED)
        wheel.write_bytes(wheel.read_bytes().replace(b"original", b"0riginal"))
        outcome = cli("auditwheel", "repair", wheel)
        assert outcome.status == 1 and "size and checksum" in outcome.err

    def test_the_configuration_can_hold_a_wheel_to_its_record(self, simple):
        Path("pyproject.toml").write_text("[tool.truewheel]\nrewrite-record = false\n")
        outcome = cli("auditwheel", "repair", wheels.tamper(simple, {"pkg/__init__.py": "edited = 1"}))
        assert outcome.status == 1 and "`rewrite-record = true` in [tool.truewheel]" in outcome.err

    @pytest.mark.parametrize("version", ["2.1", "2.4"])
    def test_the_metadata_version_is_kept(self, elf, version):
        metadata = f"Metadata-Version: {version}\nName: demo\nVersion: 1.0\n".encode()
        library = elf.library("x", "int x;", "-Wl,--no-as-needed", "-l:libbz2.so.1.0")
        wheel = elf.pack({"pkg/libx.so": library, "demo-1.0.dist-info/METADATA": metadata})
        repaired = output("auditwheel", "repair", "-w", "out", wheel)
        assert repaired.read_bytes() == elf.repair(wheel, "--keep-metadata-version").read_bytes()
        kept = wheels.read(repaired, "/METADATA")
        assert kept.startswith(metadata) and (b"License-File: third-party/" in kept) == (version == "2.4")
        assert any("licenses/third-party/" in name for name in wheels.members(repaired))
        assert cli("check", "--strict", "--for", "pypi", repaired).status == 0

    def test_strip(self, elf, repair):
        assert b".symtab" in (elf.libs / "libdep.so").read_bytes()
        site = elf.install(repair("--strip"))
        assert ".symtab" not in run("readelf", "-S", bundled(site, "dep")).stdout and value_in(site) == 42


class TestStrip:
    @pytest.mark.parametrize("level", ["all", "debug"])
    @pytest.mark.parametrize("toolchain", ["NATIVE", "GOLD", "LLD", "S390X", "I686"])
    def test_elf(self, elf, toolchain, level):
        elf.toolchain = getattr(tools, toolchain)
        original = elf.library("dep", None, "-g3")
        size, before = original.stat().st_size, complaints(original)
        repaired = elf.repair(elf.wheel(elf.extension("-g")), "--strip", level)
        assert elf.repair(repaired, "--strip", level).read_bytes() == repaired.read_bytes()
        site = elf.install(repaired)
        sections = run("readelf", "-SW", bundled(site, "dep"), site / "pkg/_ext.so").stdout
        assert (".debug" in sections, ".symtab" in sections) == (False, level == "debug")
        assert bundled(site, "dep").stat().st_size < size and elf.probe(site / "pkg/_ext.so") == 42
        assert {line for line in complaints(bundled(site, "dep")) - before if "symtab" not in line} == set()

    def test_a_wheel_that_was_repaired_before(self, elf):
        elf.library("dep", None, "-g")
        assert elf.value(elf.repair(elf.repair(elf.wheel(elf.extension("-g"))), "--strip", "all")) == 42

    @pytest.mark.parametrize("level", ["all", "debug"])
    def test_pe(self, win, level):
        win.library("b", value=2)
        size = win.library("a", "-g", value=1, calls=["b"]).stat().st_size
        site = win.install(win.repair(win.wheel(win.extension(calls=["a"])), "--strip", level))
        image = parse(bundled_dll(site, "a"))
        assert bundled_dll(site, "a").stat().st_size < size / 2 and image.verify_checksum()
        assert (image.FILE_HEADER.NumberOfSymbols > 0, windows_value_in(site)) == (level == "debug", 3)

    def test_mach_o_is_refused(self, mac):
        assert cli("repair", mac.wheel(mac.extension(calls=[])), "--strip", "all").status == 2


class TestDelocate:
    @pytest.fixture
    def wheel(self, mac):
        mac.archs = BOTH
        mac.library(minimum="12.0")
        return mac.wheel(mac.extension(), tag="cp310-abi3-macosx_11_0_universal2")

    def test_cibuildwheels_default(self, mac, wheel):
        mac.judged(output("delocate-wheel", "--require-archs", "x86_64,arm64", "-w", "out", "-v", wheel))

    def test_it_replaces_its_input_without_w(self, wheel):
        repaired = output("delocate-wheel", "-k", "--sanitize-rpaths", "-L", "libs", wheel, folder=wheel.parent)
        assert list(bundle(repaired)) == ["pkg/libs/libdep.dylib"]
        assert output("delocate-wheel", repaired, folder=wheel.parent) == repaired

    def test_floors_and_architectures(self, wheel, monkeypatch):
        assert "no i386 code" in cli("delocate-wheel", "--require-archs", "intel", wheel).err
        assert "needs macOS 12.0" in cli("delocate-wheel", "--require-target-macos-version", "11.0", wheel).err
        monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "11")
        assert cli("delocate-wheel", wheel).status == 1 and wheel.exists()

    @pytest.mark.parametrize("options", [["-e", "build/lib"], ["--ignore-missing-dependencies"]])
    def test_leaving_a_library_out(self, mac, wheel, options):
        (mac.libs / "libdep.dylib").unlink()
        assert bundle(output("delocate-wheel", "-w", "out", *options, wheel)) == {}

    @pytest.mark.parametrize(("text", "is_bundled"), [("vendor", False), ("vendor/x", False), ("other", True)])
    def test_exclude_goes_by_where_an_rpath_leads(self, mac, text, is_bundled):
        folder = mac.root / "vendor/x"
        library = mac.library(folder=folder, install_name="@rpath/libdep.dylib")
        wheel = mac.wheel(mac.extension("-rpath", folder, links=[library]))
        repaired = output("delocate-wheel", "-w", "out", "-e", text, wheel)
        assert bool(bundle(repaired)) == is_bundled and cli("check", repaired).status == 0

    def test_dylibs_only(self, mac):
        mac.library()
        wheel = mac.pack({"pkg/_ext.so": mac.extension(calls=[]).read_bytes(), "pkg/a[1].other": mac.extension()})
        assert bundle(output("delocate-wheel", "-w", "all", wheel, folder="all"))
        repaired = output("delocate-wheel", "-d", "-w", "out", wheel)
        assert bundle(repaired) == {} and wheels.read(repaired, ".other") == wheels.read(wheel, ".other")

    def test_listdeps(self, mac, wheel):
        library = mac.libs / "libdep.dylib"
        assert cli("delocate-listdeps", "-v", wheel).out == f"{library}\n"
        assert cli("delocate-listdeps", "-d", wheel).out == f"{library}:\n    pkg/_ext.so\n"
        assert cli("delocate-listdeps", "--all", mac.libs).out == "/usr/lib/libSystem.B.dylib\n"


class TestDelvewheel:
    @pytest.fixture
    def repair(self, win):
        win.library()
        wheel = win.wheel(win.extension())
        return lambda *options: output("delvewheel", "repair", "-w", "out", "-v", wheel.parent / "*.whl", *options)

    def test_cibuildwheels_default(self, win, repair, monkeypatch):
        monkeypatch.setenv("PATH", f"{win.libs}{os.pathsep}{os.environ['PATH']}")
        assert win.value(repair()) == 42

    @pytest.mark.parametrize(
        ("options", "members"),
        [
            ("--no-mangle DEP.dll --add-dll extra.dll", ["demo.libs/dep.dll", "demo.libs/extra.dll"]),
            ("--no-mangle-all -L .dlls --strip --no-diagnostic --extract-dir x", ["demo.dlls/dep.dll"]),
            ("--no-mangle-all --namespace-pkg pkg", ["pkg/dep.dll"]),
            (
                "--no-dll other.dll;de*.dll --ignore-existing --with-mangle --analyze-existing --analyze-existing-exes",
                [],
            ),
        ],
    )
    def test_options(self, win, repair, options, members):
        win.library("extra")
        assert list(bundle(repair("--add-path", f"/absent{os.pathsep}{win.libs}", *options.split()))) == members

    def test_the_output_may_replace_the_input(self, win):
        win.library()
        wheel = win.wheel(win.extension())
        repaired = output(
            "delvewheel", "repair", "--add-path", win.libs, "-w", wheel.parent, wheel, folder=wheel.parent
        )
        assert repaired == wheel and win.value(wheel) == 42

    def test_strip_leaves_the_wheels_own_binaries(self, win):
        win.library("dep", "-g")
        wheel = win.wheel(win.extension("-g"))
        site = win.install(output("delvewheel", "repair", "--strip", "--add-path", win.libs, "-w", "out", wheel))
        files = (bundled_dll(site, "dep"), site / "pkg/_ext.pyd")
        assert [parse(file).FILE_HEADER.NumberOfSymbols > 0 for file in files] == [False, True]
        assert windows_value_in(site) == 42

    def test_show(self, win):
        outcome = cli("delvewheel", "show", "-vv", win.wheel(win.extension()))
        assert outcome.status == 0 and "dep.dll  NOT FOUND" in outcome.out


class TestTwine:
    def test_check(self):
        bare = wheels.pack("bare", {"a.py": ""}, "py3-none-any")
        described = wheels.pack(
            "good", {"a.py": ""}, "py3-none-any", metadata="Description-Content-Type: text/plain\n\nText\n"
        )
        statuses = [
            cli("twine", "check", *options).status for options in ([bare], ["--strict", bare], ["--strict", described])
        ]
        assert statuses == [0, 1, 0]

    def test_a_stale_record_is_a_warning(self):
        wheel = wheels.tamper(wheels.pack("dist", {"a.py": ""}, "py3-none-any"), {"a.py": "edited = 1"})
        outcome = cli("twine", "check", wheel)
        assert outcome.status == 0 and "warning[record]" in outcome.out
        with mock_index() as index:
            access = ("--repository-url", index.url, "-u", "al", "-p", "pw")
            assert cli("publish", *access, wheel).status == 1
            outcome = cli("twine", "upload", *access, wheel)
        assert "warning: " in outcome.err and list(index.files) == [wheel.name]

    def test_a_wheel_that_cannot_load_is_not_uploaded(self, simple):
        with mock_index() as index:
            outcome = cli("twine", "upload", "--repository-url", index.url, "-u", "al", "-p", "pw", simple)
        assert outcome.status == 1 and "libdep.so" in outcome.err and not index.files

    @pytest.mark.parametrize("answer", [(401, {}), (403, {}), (200, {}, b"<input type=password>")])
    def test_credentials_that_may_only_upload(self, answer):
        wheel = wheels.pack("dist", {"a.py": ""}, "py3-none-any")
        with mock_index() as index:
            index.list_answers = [answer] * 20
            outcome = cli("twine", "upload", "--repository-url", index.url, "-u", "al", "-p", "pw", wheel)
        assert outcome.status == 0 and list(index.files) == [wheel.name]
        assert "an upload cannot be confirmed" in outcome.err and "simple/demo/" in outcome.err

    def test_upload(self, monkeypatch):
        wheel = wheels.pack("dist", {"a.py": ""}, "py3-none-any")
        flags = ["--skip-existing", "--verbose", "--disable-progress-bar", "--non-interactive"]
        monkeypatch.setenv("NO_COLOR", "")
        with mock_index() as index:
            Path("rc").write_text(f"[ours]\nrepository = {index.url}\n")
            variables = {"REPOSITORY": "ours", "USERNAME": "al", "PASSWORD": "pw", "NON_INTERACTIVE": "1"}
            for name, value in variables.items():
                monkeypatch.setenv(f"TWINE_{name}", value)
            assert "no attestation" in cli("twine", "upload", "--config-file", "rc", "--attestations", wheel).err
            assert cli("twine", "--no-color", "upload", "--config-file", "rc", *flags, "dist/*").status == 0
            monkeypatch.setenv("TWINE_REPOSITORY_URL", index.url)
            assert "already there" in cli("twine", "upload", wheel).out
            monkeypatch.setenv("TWINE_CERT", "absent.pem")
            assert "absent.pem" in cli("twine", "upload", wheel).err
        assert list(index.files) == [wheel.name]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_in_real_shells(shell):
    Path("script").write_text(cli("completion", shell).out)

    def offers(line):
        *before, current = f"truewheel {line}".split(" ")
        words = f"({' '.join(before)} '{current}')"
        if shell == "fish":
            lines = run("fish", "--no-config", "-c", f"source ./script; complete -C 'truewheel {line}'").stdout
            return sorted(line.split()[0] for line in lines.splitlines())
        ask = {
            "bash": f"source ./script; COMP_WORDS={words}; COMP_CWORD={len(before)}; "
            f"_truewheel; echo ${{COMPREPLY[@]}}",
            "zsh": "compdef() { :; }; compadd() { shift; echo $@; }; source ./script; "
            f"words={words}; CURRENT={len(before) + 1}; _truewheel",
        }[shell]
        return sorted(word for word in run(shell, "-fc", ask).stdout.split() if word.startswith(current))

    assert offers("delv") == ["delvewheel"]
    assert offers("repair --dry") == ["--dry-run"]
    assert offers("repair --strip ") == ["all", "debug"]
    assert offers("completion ") == ["bash", "fish", "zsh"]
    assert offers("auditwheel -v ") == ["repair", "show"]
    assert offers("auditwheel repair --pla") == ["--plat"]
    assert offers("delocate-wheel --require-ar") == ["--require-archs"]
    assert offers("twine upload --sk") == ["--skip-existing"]
    assert "--sign" not in offers("twine upload --")


def test_this_repositorys_workflow_passes_actionlint_and_zizmor():
    workflow = REPOSITORY / ".github/workflows/test.yml"
    run(rig("actionlint") / "bin/actionlint", workflow)
    run("zizmor", "--offline", workflow)


def test_one_input_never_replaces_another(mac):
    ext = mac.extension(calls=[], archs=["x86_64"])
    inputs = [wheels.pack("dist", {f"{low}/_ext.so": ext}, f"py3-none-macosx_{low}_x86_64") for low in ("10_9", "11_0")]
    before = [path.read_bytes() for path in inputs]
    assert cli("delocate-wheel", *inputs).status == 1
    assert [path.read_bytes() for path in inputs] == before
