"""Programs that read data after their own end, as self-extracting archives and frozen applications do."""

import struct

import lief
import pytest

from support.pe import parse, wine
from truewheel.binary import strip
from truewheel.errors import FormatError

# The last four bytes hold the offset of the payload from the file's start.
READER = """#include <stdio.h>
int dep(void);
int main(int count, char **arguments) {
    FILE *self = fopen(arguments[0], "rb");
    int offset;
    char text[8] = "";
    fseek(self, -4, SEEK_END);
    fread(&offset, 4, 1, self);
    fseek(self, offset, SEEK_SET);
    fread(text, 7, 1, self);
    printf("%s %d", text, dep());
}"""


def with_payload(path):
    path.write_bytes(path.read_bytes() + b"payload" + struct.pack("<I", path.stat().st_size))
    return path


@pytest.mark.parametrize(("flags", "options"), [(["-s"], []), (["-g"], []), (["-g"], ["--strip", "all"])])
def test_the_data_stays_where_it_is(win, flags, options):
    win.library()
    tool = with_payload(win.link(win.output("tool.exe"), READER, *flags, calls=["dep"]))
    assert wine(tool).stdout == "payload 42"
    repaired = win.install(win.repair(win.pack({"pkg/tool.exe": tool}), *options)) / "pkg/tool.exe"
    assert wine(repaired).stdout == "payload 42"
    assert parse(repaired).verify_checksum()
    assert lief.PE.check_layout(lief.PE.parse(str(repaired))) == (True, "")


def test_with_no_room_for_the_names_the_repair_stops(win):
    names = [letter * 200 for letter in "abcdefghijklmnopqrstuvwxyz"]
    library = win.library()
    for name in names:
        (win.libs / f"{name}.dll").write_bytes(library.read_bytes())
    inputs = [win.import_library(f"{name}.dll", f"f{name[0]}==dep") for name in names]
    code = READER + "".join(f"int f{name[0]}(void); void *use_{name[0]} = f{name[0]};" for name in names)
    wheel = win.pack(
        {"pkg/tool.exe": with_payload(win.link(win.output("tool.exe"), code, "-s", *inputs, calls=["dep"]))}
    )
    assert "would move the data after its end" in win.refusal(wheel)
    assert wine(win.install(win.repair(wheel, "--no-rename", "*")) / "pkg/tool.exe").stdout == "payload 42"


def test_a_section_name_outside_the_table_of_names_is_a_format_error(win):
    path = win.library("dep", "-g")
    data, section = bytearray(path.read_bytes()), next(s for s in parse(path).sections if s.Name.startswith(b".bss"))
    data[section.get_file_offset() : section.get_file_offset() + 8] = b"/9999999"
    with pytest.raises(FormatError):
        strip(bytes(data), keep_symbols=False)
