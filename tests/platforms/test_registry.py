"""The reader says which system a binary is for, and the registry says which systems there are."""

import pytest

import truewheel
from support import wheels
from support.checking import assert_trips
from support.workshop import cli
from truewheel.platforms import registry
from truewheel.platforms.base import Verdict
from truewheel.platforms.host import machine_of, target_of_triple
from truewheel.platforms.linux.platform import Linux
from truewheel.platforms.system import PythonHost, SupportKey, System

# As the NDK's start files write it: the owner, type 1, and the API level.
ANDROID_NOTE = """
.section .note.android.ident, "a", @note
.balign 4
.long 8, 4, 1
.asciz "Android"
.long 24
.section .note.GNU-stack, "", @progbits
"""


@pytest.fixture
def for_android(elf):
    return elf.library("phone", None, elf.source(ANDROID_NOTE, ".s"))


def test_an_android_library_is_not_taken_for_linux(elf, for_android):
    tag = "py3-none-manylinux_2_17_x86_64"
    wheel, twin = (elf.pack({"pkg/lib.so": library}, tag) for library in (for_android, elf.library()))
    assert_trips(wheel, "wrong-platform", "is for Android, not Linux", twin=twin)
    assert "is for Android" in elf.refusal(wheel)


def test_an_android_library_is_not_bundled_into_a_linux_wheel(elf, for_android):
    wheel = elf.wheel(elf.extension(calls=["phone"]))
    assert "libphone.so (it is for Android, not Linux)" in elf.refusal(wheel)


@pytest.mark.parametrize(
    ("triple", "expected"),
    [
        ("x86_64-linux-gnu", "Linux x86_64"),
        ("arm-linux-musleabihf", "Linux armv7l (musl)"),
        ("x86_64-w64-mingw32", "Windows amd64"),
        ("aarch64-apple-darwin24", "macOS arm64"),
    ],
)
def test_a_compilers_triple_names_its_target(triple, expected):
    assert str(target_of_triple(triple, "cc")) == expected


@pytest.mark.parametrize("triple", ["x86_64-unknown-freebsd14", "aarch64-linux-android24", "arm64-apple-ios17"])
def test_an_unknown_triple_is_not_taken_for_a_known_system(triple):
    with pytest.raises(truewheel.TruewheelError, match=triple):
        target_of_triple(triple, "cc")


def test_an_unknown_interpreter_is_not_taken_for_linux():
    with pytest.raises(truewheel.TruewheelError, match="freebsd"):
        machine_of(PythonHost("freebsd-14.1-RELEASE-amd64", "amd64", True, ()), "python3")


class ToyPlatform(Linux):
    def judge(self, graph, support):
        return Verdict((f"toy_{support.get('toy', (1,))[0]}_x86_64",))

    def objection(self, need, image, chain):
        return None


class ToySystem(System):
    name, title, is_case_sensitive = "android", "Toy", True
    support_keys = {"toy": SupportKey(r"(\d+)", "7")}  # noqa: RUF012

    def architectures_of(self, tag):
        return ("x86_64",) if tag.startswith("toy_") else ()

    def platform(self, target, nodes):
        return ToyPlatform(target, "glibc")


def test_a_registry_entry_is_all_that_a_new_platform_needs(elf, for_android, monkeypatch):
    user = elf.library("user", None, elf.source(ANDROID_NOTE, ".s"), calls=["phone"])
    wheel = elf.pack({"pkg/libuser.so": user}, "py3-none-toy_1_x86_64")
    assert "does not know" in elf.refusal(wheel)
    monkeypatch.setitem(registry.SYSTEMS, "android", ToySystem())
    repaired = elf.repair(wheel, "--support", "toy=7")
    assert wheels.platform_tags(repaired) == ["toy_7_x86_64"]
    assert list(wheels.manifest(repaired)["bundled"].values()) == ["libphone.so"]
    assert cli("check", repaired).status == 0
