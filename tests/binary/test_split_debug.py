"""Splitting a file's debug data off."""

import lief
import pytest

from truewheel.binary.debug import split_debug
from truewheel.errors import FormatError


def test_a_segment_that_ends_far_beyond_the_file_is_refused(elf):
    path = elf.library("dep", None, "-g", "-Wl,--build-id=none")
    binary, data = lief.ELF.parse(path), bytearray(path.read_bytes())
    number = [segment.type for segment in binary.segments].index(lief.ELF.Segment.TYPE.GNU_EH_FRAME)
    file_size_at = binary.header.program_header_offset + number * binary.header.program_header_size + 32
    assert split_debug(bytes(data), path.name, False)
    data[file_size_at : file_size_at + 8] = (1 << 62).to_bytes(8, "little")
    with pytest.raises(FormatError, match="segments"):
        split_debug(bytes(data), path.name, False)
