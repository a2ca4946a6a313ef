"""Signing anew: what a hardened program keeps and loses, and data that follows a file's end."""

import plistlib

import apple_platform
import pytest

from support import wheels
from support.checking import assert_trips, findings
from support.macho import BOTH, dependencies, signature_problems
from support.rigs import run

TAG = "py3-none-macosx_11_0_arm64"
JIT, NO_VALIDATION = "com.apple.security.cs.allow-jit", "com.apple.security.cs.disable-library-validation"
PAYLOAD = b"a payload that the program reads from its own file"


def signed(mac, path, *, team=None, flags=("runtime",), entitlements=()):
    """Sign with a certificate of `team`, or else ad hoc."""
    options = {}
    if team:
        key = mac.fresh("key")
        subject = ("-subj", "/CN=Test", "-keyout", key, "-out", f"{key}.crt")
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject)
        options = {"signer": apple_platform.Signer(pem=apple_platform.PemKey([key, f"{key}.crt"])), "team_name": team}
    if entitlements:
        options["entitlements_xml_file"] = mac.fresh("entitlements")
        options["entitlements_xml_file"].write_bytes(plistlib.dumps(dict.fromkeys(entitlements, True)))
    # With a timestamp it would call Apple.
    apple_platform.sign(
        path, binary_identifier="org.example.tool", code_signature_flags=list(flags), timestamp_url="none", **options
    )
    return path


def signature(path):
    return str(apple_platform.read_signature(path))


def beside_its_library(mac, *flags, team="TEAM", library_team="TEAM", **options):
    library = mac.library("dep", *flags, install_name="@loader_path/libdep.dylib")
    program = signed(mac, mac.program(), team=team, **options)
    return mac.pack({"pkg/tool": program, "pkg/libdep.dylib": signed(mac, library, team=library_team)}, TAG)


def test_a_hardened_program_loses_what_would_keep_it_from_its_bundled_libraries(mac):
    mac.library()
    entitlements = (JIT, "keychain-access-groups")
    program = signed(mac, mac.program(), team="TEAM", flags=("runtime", "library"), entitlements=entitlements)
    lost = ("RUNTIME", "LIBRARY_VALIDATION", "keychain-access-groups")
    assert all(word in signature(program) for word in lost)
    repaired = mac.repair(mac.pack({"pkg/tool": program}, TAG))
    assert "warning: pkg/tool: was signed with a certificate" in mac.last.err
    assert "the hardened runtime, library validation and the entitlement keychain-access-groups" in mac.last.err
    assert findings(repaired) == {}
    new = signature(mac.judged(repaired) / "pkg/tool")
    assert all(word in new for word in (JIT, "ADHOC", "org.example.tool"))
    assert not any(word in new for word in lost)


def test_a_hardened_program_is_signed_anew_when_only_its_library_is_edited(mac):
    repaired = mac.repair(beside_its_library(mac, "-rpath", "/build"))
    assert "without the hardened runtime" in mac.last.err
    assert "RUNTIME" not in signature(mac.judged(repaired) / "pkg/tool")


def test_a_hardened_program_is_signed_anew_when_a_plugin_of_its_team_is_edited(mac):
    files = {"pkg/tool": mac.program(calls=[]), "pkg/libplugin.dylib": mac.library("plugin", "-rpath", "/build")}
    repaired = mac.repair(mac.pack({name: signed(mac, path, team="TEAM") for name, path in files.items()}, TAG))
    assert "RUNTIME" not in signature(mac.judged(repaired) / "pkg/tool")


def test_a_hardened_program_with_its_teams_libraries_is_left_alone(mac):
    wheel = beside_its_library(mac)
    assert wheels.read(mac.repair(wheel), "/tool") == wheels.read(wheel, "/tool")


@pytest.mark.parametrize(("team", "library_team"), [("TEAM", None), ("TEAM", "OTHER"), (None, None)])
def test_check_fails_a_hardened_program_with_a_library_from_outside_its_team(mac, team, library_team):
    wheel = beside_its_library(mac, team=team, library_team=library_team)
    assert_trips(wheel, "bad-signature", "pkg/tool", "own team", twin=beside_its_library(mac))
    assert findings(beside_its_library(mac, team=team, library_team=library_team, entitlements=[NO_VALIDATION])) == {}
    assert findings(mac.repair(wheel)) == {}
    assert "the hardened runtime" in mac.last.err


@pytest.mark.parametrize("linker", ["lld", "ld64"])
@pytest.mark.parametrize("archs", [["arm64"], ["x86_64"], BOTH], ids="+".join)
def test_data_after_a_programs_end_stays_where_it_was(mac, archs, linker):
    mac.archs = archs
    mac.library()
    program = mac.program(linker=linker)
    before, problems = program.read_bytes() + PAYLOAD, signature_problems(program)
    program.write_bytes(before)
    tag = f"py3-none-macosx_11_0_{'universal2' if len(archs) > 1 else archs[0]}"
    repaired = mac.repair(mac.pack({"pkg/tool": program}, tag))
    assert findings(repaired) == {}
    after = wheels.read(repaired, "/tool")
    assert len(after) == len(before) and after.endswith(PAYLOAD)
    program.write_bytes(after.removesuffix(PAYLOAD))
    assert signature_problems(program) == problems
    assert "@loader_path/../demo.dylibs/libdep.dylib" in dependencies(program)


def test_data_that_a_signature_would_displace_stops_the_repair(mac):
    program = mac.program("-no_adhoc_codesign", calls=[])
    assert "data after its last segment" in mac.refusal(mac.pack({"pkg/tool": program.read_bytes() + PAYLOAD}, TAG))
