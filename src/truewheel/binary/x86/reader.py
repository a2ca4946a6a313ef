"""Reads which x86-64 level an image uses as it starts, and whether it can ask the CPU what it has."""

from collections.abc import Iterator
from itertools import chain, islice

from truewheel.binary.image import CpuSign, CpuUse, Image
from truewheel.binary.x86 import decoder, sampling
from truewheel.binary.x86.modules import module_starts
from truewheel.binary.x86.program import MOST_CONSTRUCTORS, Program, Start
from truewheel.binary.x86.walk import Walk
from truewheel.errors import FormatError
from truewheel.util.pieces import Buffer

_MOST_MODULES = 16
# How many blocks one search may look at, and all of a file's searches together. Most files get only the glance.
_GLANCE, _ALL_GLANCES = 24, 80
_SEARCH, _ALL_SEARCHES = 1500, 6000


def read_cpu_uses(data: Buffer, image: Image) -> tuple[CpuUse, ...]:
    """Return the signs that an x86-64 image needs more than the baseline. Tables that are damaged give none."""
    try:
        program = _program(data, image)
        return tuple(_uses(program, image)) if program else ()
    except FormatError:
        return ()


def has_cpuid(data: Buffer, image: Image) -> bool:
    """Return whether an x86-64 image may have the `cpuid` instruction anywhere in its code."""
    try:
        program = _program(data, image)
        return program is not None and sampling.has_cpuid(program)
    except FormatError:
        return False


def _program(data: Buffer, image: Image) -> Program | None:
    if image.system in ("linux", "android"):
        from truewheel.binary.elf.layout import read_layout as read_elf_layout
        from truewheel.binary.x86.elf import ElfProgram

        elf_layout = read_elf_layout(data)
        return ElfProgram(elf_layout) if elf_layout else None
    if image.system == "windows":
        from truewheel.binary.pe.layout import read_layout as read_pe_layout
        from truewheel.binary.x86.pe import PeProgram

        pe_layout = read_pe_layout(data)
        return PeProgram(pe_layout) if pe_layout else None
    if image.system in ("macos", "ios"):
        from truewheel.binary.macho.layout import read_slices
        from truewheel.binary.x86.macho import MachOProgram

        return next((MachOProgram(slice_) for slice_ in read_slices(data) if slice_.arch == image.arch), None)
    return None


def _uses(program: Program, image: Image) -> Iterator[CpuUse]:
    modules = (module_starts(program, module) for module in sorted(image.modules)[:_MOST_MODULES])
    starts = dict.fromkeys(islice(chain(*modules, program.starts()), MOST_CONSTRUCTORS))
    looks_like_avx = sampling.is_small_and_looks_like_avx(program)
    yield from _startup_uses(program, [start for start in starts if program.is_code(start.address)], looks_like_avx)
    if program.noted_level > 1:
        yield CpuUse(program.noted_level, "note")
    if (level := sampling.level_throughout(program, looks_like_avx=looks_like_avx)) > 1:
        yield CpuUse(level, "sample")


def _startup_uses(program: Program, starts: list[Start], looks_like_avx: bool) -> Iterator[CpuUse]:
    """Search from each start for each level in turn, while the file's allowance of blocks lasts."""
    blocks_left = {_GLANCE: _ALL_GLANCES, _SEARCH: _ALL_SEARCHES}
    for start in starts:
        effort = _SEARCH if looks_like_avx or sampling.function_looks_like_avx(program, start.address) else _GLANCE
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
    sign: CpuSign = "unavoidable" if unavoidable else "reachable"
    return CpuUse(level, sign, hit.may_be_guarded, start.title, hit.address, start.module), blocks
