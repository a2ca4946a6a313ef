"""Reads which x86-64 level an image uses as it starts, and whether it can ask the CPU what it has."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from truewheel.binary.image import CpuUse, Image
from truewheel.binary.x86 import decoder
from truewheel.binary.x86.modules import module_starts
from truewheel.binary.x86.program import MOST_CONSTRUCTORS, Program, Start
from truewheel.binary.x86.walk import Walk
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer

_MOST_MODULES = 16
# How many blocks one search may look at, and all of a file's searches together. Most files get only the glance.
_GLANCE, _ALL_GLANCES = 24, 80
_SEARCH, _ALL_SEARCHES = 1500, 6000
# The loads, stores and zeroings that are all over code that is compiled for AVX. Finding these bytes only earns a
# function the longer search: they may be the middle of other instructions.
_LOOKS_LIKE_AVX = re.compile(rb"\xc5[\xf8-\xfe][\x10\x11\x28\x29\x57\x6e\x6f\x77\x7e\x7f\xd6\xef]")
_SHORTEST_LOOK, _LONGEST_LOOK = 512, 32_768
_SMALL_CODE = 32_768  # Up to this size, all of the code is looked at.
_CPUID = b"\x0f\xa2"
_MOST_CPUID_CANDIDATES = 2000
_RUN_UP = 64  # Decoding that starts in mid-instruction falls into step well within this many bytes.


def read_cpu_uses(data: Buffer, image: Image) -> tuple[CpuUse, ...]:
    """Return the signs that an x86-64 image needs more than the baseline. Tables that are damaged give none."""
    try:
        program = _program(data, image)
        if program is None:
            return ()
        modules = (module_starts(program, module) for module in sorted(image.modules)[:_MOST_MODULES])
        starts = islice(chain(*modules, program.starts()), MOST_CONSTRUCTORS)
        uses = list(
            _startup_uses(program, [start for start in dict.fromkeys(starts) if program.is_code(start.address)])
        )
    except FormatError:
        return ()
    if program.noted_level > 1:
        uses.append(CpuUse(program.noted_level, is_unavoidable=False, may_be_guarded=True))
    return tuple(uses)


def has_cpuid(data: Buffer, image: Image) -> bool:
    """Return whether an x86-64 image may have the `cpuid` instruction anywhere in its code."""
    try:
        program = _program(data, image)
    except FormatError:
        return False
    candidates = 0
    for region in program.regions if program else ():
        position, end = region.offset, region.offset + region.size
        while region.is_code and (position := data.find(_CPUID, position, end)) >= 0:
            candidates += 1
            run_up = bytes(data[max(region.offset, position - _RUN_UP) : position])
            if candidates > _MOST_CPUID_CANDIDATES or _ends_between_instructions(run_up):
                return True
            position += 1
    return False


def _program(data: Buffer, image: Image) -> Program | None:
    if image.system == "linux":
        from truewheel.binary.elf.layout import read_layout as read_elf_layout
        from truewheel.binary.x86.elf import ElfProgram

        elf_layout = read_elf_layout(data)
        return ElfProgram(elf_layout) if elf_layout else None
    if image.system == "windows":
        from truewheel.binary.pe.layout import read_layout as read_pe_layout
        from truewheel.binary.x86.pe import PeProgram

        pe_layout = read_pe_layout(data)
        return PeProgram(pe_layout) if pe_layout else None
    if image.system == "macos":
        from truewheel.binary.macho.layout import read_slices
        from truewheel.binary.x86.macho import MachOProgram

        return next((MachOProgram(slice_) for slice_ in read_slices(data) if slice_.arch == image.arch), None)
    return None


def _startup_uses(program: Program, starts: list[Start]) -> Iterator[CpuUse]:
    """Search from each start for each level in turn, while the file's allowance of blocks lasts."""
    code = [region for region in program.regions if region.is_code]
    is_small_and_wide = sum(region.size for region in code) <= _SMALL_CODE and any(
        _looks_like_avx(program, region.address, region.size) for region in code
    )
    blocks_left = {_GLANCE: _ALL_GLANCES, _SEARCH: _ALL_SEARCHES}
    for start in starts:
        effort = _SEARCH if is_small_and_wide or _function_looks_like_avx(program, start.address) else _GLANCE
        for level in (decoder.V2, decoder.V3, decoder.V4):
            if blocks_left[effort] <= 0:
                break
            use, blocks = _use(program, start, level, effort)
            blocks_left[effort] -= blocks
            if not use:
                break
            yield use
            if level == decoder.V3:
                effort = _SEARCH


def _use(program: Program, start: Start, level: int, effort: int) -> tuple[CpuUse | None, int]:
    """Return the best sign that `start` needs `level`, and how many blocks it took to look."""
    certain, likely = Walk(program, start, level, effort), Walk(program, start, level, effort)
    unavoidable = certain.unavoidable()
    hit = unavoidable or likely.likely(passes_tests=effort == _SEARCH)
    blocks = 2 * effort - certain.blocks_left - likely.blocks_left
    if not hit:
        return None, blocks
    return CpuUse(level, unavoidable is not None, hit.may_be_guarded, start.title, hit.address, start.module), blocks


def _function_looks_like_avx(program: Program, address: int) -> bool:
    size = (program.next_function(address + 1) or address) - address
    return _looks_like_avx(program, address, min(max(size, _SHORTEST_LOOK), _LONGEST_LOOK))


def _looks_like_avx(program: Program, address: int, size: int) -> bool:
    return _LOOKS_LIKE_AVX.search(program.data, *program.locate(address, size)) is not None


def _ends_between_instructions(code: bytes) -> bool:
    position = 0
    try:
        while position < len(code):
            position, _ = decoder.decode(code, position)
    except IndexError:
        return False
    return position == len(code)
