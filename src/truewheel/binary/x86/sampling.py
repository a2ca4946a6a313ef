"""Tells from the bytes, without following any branch, where a file has AVX and whether it has `cpuid`."""

import re
from collections import Counter
from collections.abc import Iterator

from truewheel.binary.x86 import decoder
from truewheel.binary.x86.program import Program

# The loads, stores and zeroings that are all over code that is compiled for AVX. These bytes only earn a closer look:
# they may be the middle of other instructions.
_LOOKS_LIKE_AVX = re.compile(rb"\xc5[\xf8-\xfe][\x10\x11\x28\x29\x57\x58\x59\x6e\x6f\x77\x7e\x7f\xd6\xef]")
# SSE in its own encoding, which a compiler that may use AVX never writes.
_PLAIN_SSE = re.compile(rb"[\x66\xf2\xf3]?[\x40-\x4f]?\x0f[\x10-\x17\x28-\x2f\x51-\x76\x7e\x7f\xc2\xc6\xd1-\xfe]")
_SHORTEST_LOOK, _LONGEST_LOOK = 512, 32_768
_SMALL_CODE = 32_768
_FIRST_SAMPLES, _SAMPLES, _SAMPLE_BYTES = 12, 64, 1024
_FEWEST_AVX = 3
_AVX_FOR_EACH_SSE = 10  # The C runtime and static libraries bring a little SSE.
_CPUID = b"\x0f\xa2"
_MOST_CPUID_CANDIDATES = 2000
_MOST_CODE_REGIONS = 32
_RUN_UP = 64  # Decoding that starts in mid-instruction nearly always falls into step within this many bytes.


def is_small_and_looks_like_avx(program: Program) -> bool:
    """Return whether there is so little code that all of it can be looked at, and some may be AVX."""
    code = [region for region in program.regions if region.is_code]
    return sum(region.size for region in code) <= _SMALL_CODE and any(
        _looks_like_avx(program, region.address, region.size) for region in code
    )


def function_looks_like_avx(program: Program, address: int) -> bool:
    """Return whether the function at `address` may have AVX."""
    size = (program.next_function(address + 1) or address) - address
    return _looks_like_avx(program, address, min(max(size, _SHORTEST_LOOK), _LONGEST_LOOK))


def level_throughout(program: Program, *, looks_like_avx: bool) -> int:
    """Return the level that the whole file seems to be compiled for, from a sample of its functions; else 1."""
    first = _sample(program, _FIRST_SAMPLES)
    if not looks_like_avx and not any(_looks_like_avx(program, address, _SAMPLE_BYTES) for address in first):
        return 1
    kinds: Counter[int] = Counter()
    sse = 0
    for address in _sample(program, _SAMPLES):
        following = program.next_function(address + 1)
        code = program.read(address, min(following - address, _SAMPLE_BYTES) if following else _SAMPLE_BYTES)
        for start, kind in _instructions(code):
            if kind in (decoder.V3, decoder.V4):
                kinds[kind] += 1
            elif _PLAIN_SSE.match(code, start):
                sse += 1
            elif kind == decoder.RETURN and not following:
                break  # The last function's end is not known, and data may follow.
        if sse > _AVX_FOR_EACH_SSE + kinds.total():
            return 1
    return max(kinds) if kinds.total() >= max(_FEWEST_AVX, sse * _AVX_FOR_EACH_SSE) else 1


def has_cpuid(program: Program) -> bool:
    """Return whether the `cpuid` instruction may be anywhere in the code."""
    candidates = 0
    for region in [region for region in program.regions if region.is_code][:_MOST_CODE_REGIONS]:
        position, end = region.offset, region.offset + region.size
        while (position := program.data.find(_CPUID, position, end)) >= 0:
            candidates += 1
            position += len(_CPUID)
            if candidates > _MOST_CPUID_CANDIDATES:
                return True
            address = region.address + position - region.offset
            # Only a function's start is sure to be an instruction's.
            start = max(region.address, address - _RUN_UP)
            if (function := program.next_function(start)) is not None and function < address:
                start = function
            code = program.read(start, address - start)
            if any(at == len(code) - len(_CPUID) for at, _ in _instructions(code)):
                return True
    return False


def _looks_like_avx(program: Program, address: int, size: int) -> bool:
    return _LOOKS_LIKE_AVX.search(program.data, *program.locate(address, size)) is not None


def _sample(program: Program, count: int) -> list[int]:
    """Return the addresses of at most `count` functions, spread evenly."""
    base, distances = program.function_table
    return [base + distance for distance in distances[:: max(1, -(-len(distances) // count))]]


def _instructions(code: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and the kind of each instruction."""
    start = 0
    while start < len(code):
        try:
            end, kind = decoder.decode(code, start)
        except IndexError:
            return
        yield start, kind
        start = end
