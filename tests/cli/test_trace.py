"""-vv traces each library search."""

from support.elf import AARCH64, ElfWorkshop
from support.workshop import cli


def test_the_trace_lists_each_place_in_order_and_why_it_was_passed_over(elf, simple, tmp_path):
    empty, other = tmp_path / "empty", ElfWorkshop(tmp_path / "arm", AARCH64)
    empty.mkdir()
    other.library()
    outcome = cli("show", simple, "--json", "-vv", "-L", empty, "-L", other.libs, "-L", elf.libs)
    prefix = "search: libdep.so, for _ext.so: "
    assert [line.removeprefix(prefix) for line in outcome.err.splitlines() if line.startswith(prefix)] == [
        f"{empty}/libdep.so does not exist",
        f"{other.libs}/libdep.so is skipped: it is for aarch64, not x86_64",
        f"found at {elf.libs}/libdep.so",
    ]
    assert outcome.json[0]["tags"]


def test_only_a_second_v_traces(elf, simple):
    assert "not found" in cli("auditwheel", "-vv", "show", simple).err.partition("search: ")[2]
    assert "search:" not in cli("repair", simple, "-v", "-L", elf.libs).err
    assert "found in the wheel at demo.libs/libdep-" in cli("check", "wheelhouse", "-vv").err
