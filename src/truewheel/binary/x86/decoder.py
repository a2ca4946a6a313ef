"""Decodes x86-64 instructions only as far as their length, their effect on control flow and their level.

The opcode maps: Intel's Software Developer's Manual, volume 2, appendix A.
The levels: https://gitlab.com/x86-psABIs/x86-64-ABI, "Micro-Architecture Levels".
"""

from typing import NamedTuple

# What an instruction is. These are plain integers because an enum's members are slow to look up.
MOVE = 0  # It leaves the flags alone.
PLAIN = 1
V2, V3, V4 = 2, 3, 4  # It needs that level.
BRANCH, JUMP, CALL = 5, 6, 7  # To an address in the instruction.
JUMP_SLOT, CALL_SLOT = 8, 9  # Through a pointer at a fixed address.
CALL_UNKNOWN = 10
RETURN = 11
TRAP = 12
UNKNOWN = 13  # A computed jump, or bytes that are no instruction.

LONGEST_INSTRUCTION = 15
LONGEST_BLOCK = 160

# What follows each opcode:
#   .  nothing        b  one byte           z  four bytes, or two after 0x66     d  four bytes
#   m  a ModRM        B  ModRM and b        Z  ModRM and z                       w  two bytes
#   v  z, or eight bytes after REX.W        e  three bytes                       a  an address
#   p  it is a prefix     r  it is REX      *  it is decoded by hand             x  it is not known
_FORMS = (
    "mmmmbzxxmmmmbzx*" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "rrrrrrrrrrrrrrrr" "................" "xx*mppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmm*" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.**BZe.xx.bxx" "mmmmxxx.mmmmmmmm" "bbbbbbbbddxb...." "pxpp..**......m*"
)  # fmt: skip
_FORMS_0F = (
    "mmmmx.....x.xmxx" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "......x.*x*xxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.xxxxmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmx"
)  # fmt: skip
_OPERAND_BYTES = {".": 0, "m": 0, "b": 1, "B": 1, "w": 2, "e": 3, "d": 4, "z": 4, "Z": 4, "v": 4, "a": 8}


def _kinds(opcodes_by_kind: dict[int, str]) -> bytes:
    """Return each opcode's kind, from lists such as "63 88-8b". The rest are PLAIN."""
    table = bytearray([PLAIN]) * 256
    for kind, opcodes in opcodes_by_kind.items():
        for run in opcodes.split():
            for opcode in range(int(run[:2], 16), int(run[-2:], 16) + 1):
                table[opcode] = kind
    return bytes(table)


_KINDS = _kinds(
    {
        MOVE: "50-5f 63 88-8b 8d 90 b0-bf c6 c7",
        BRANCH: "70-7f e0-e3",
        JUMP: "e9 eb",
        CALL: "e8",
        RETURN: "c2 c3",
        TRAP: "cc cd f4",
    }
)
_KINDS_0F = _kinds(
    {
        MOVE: "10 11 1e 1f 28 29 57 6c 6e 6f 7e 7f b6 b7 be bf d6 ef",
        V2: "7c 7d b8 d0 f0",
        BRANCH: "80-8f",
        TRAP: "0b b9",
    }
)
_KINDS_0F38 = _kinds({V2: "00-0b 10 14 15 17 1c-1e 20-25 28-2b 30-35 37-41", V3: "f0 f1"})
_KINDS_0F3A = _kinds({V2: "08-0f 14-17 20-22 40-42 60-63"})
# AVX-512's instructions for mask registers have a VEX prefix, like AVX's own. The keys are opcode maps.
_MASK_KINDS = {1: _kinds({V4: "41 42 44-47 4a 4b 90-93 98 99"}), 2: _kinds({}), 3: _kinds({V4: "30-33"})}
_EVEX_MAPS = (1, 2, 3, 5, 6)
_VZEROUPPER = 0x77
_SIB_WITHOUT_BASE = 0  # Stands in _MODRM_BYTES where the next byte decides.
_RIP_RELATIVE = 0x05


def _modrm_bytes(modrm: int) -> int:
    mode, base = modrm >> 6, modrm & 7
    if mode == 3:
        return 1
    if mode == 0:
        return {4: _SIB_WITHOUT_BASE, 5: 5}.get(base, 1)
    return 1 + (base == 4) + (1 if mode == 1 else 4)


_MODRM_BYTES = bytes(map(_modrm_bytes, range(256)))


class Block(NamedTuple):
    """A run of instructions. Only the last may transfer control or need more than the baseline."""

    kind: int  # Of the last instruction.
    last: int  # Its address.
    end: int  # The address after it.
    target: int  # Where it goes; for JUMP_SLOT and CALL_SLOT, the address of the pointer.
    code: bytes
    test: bytes  # The last instruction before it that may have set the flags.


def decode_block(code: bytes, address: int) -> Block:
    """Decode the block at the start of `code`, which is loaded at `address`."""
    start = end = test_start = test_end = 0
    kind = PLAIN
    try:
        while kind <= PLAIN and end < LONGEST_BLOCK:
            start = end
            end, kind = decode(code, start)
            if kind == PLAIN:
                test_start, test_end = start, end
    except IndexError:
        kind = UNKNOWN
    if end > len(code):
        kind = UNKNOWN
    target = 0
    if BRANCH <= kind <= CALL_SLOT:
        width = 4 if end - start > 4 else 1
        target = address + end + int.from_bytes(code[end - width : end], "little", signed=True)
    return Block(kind, address + start, address + end, target, code[:end], code[test_start:test_end])


def decode(code: bytes, start: int) -> tuple[int, int]:
    """Return where the instruction at `start` ends, and its kind. Raises IndexError if `code` ends in its opcode."""
    at = start
    while (form := _FORMS[code[at]]) in "rp":
        at += 1
    opcode = code[at]
    if form == "m":  # More than half of all instructions, so `_after_modrm` is written out.
        return at + 1 + (_MODRM_BYTES[code[at + 1]] or (6 if code[at + 2] & 7 == 5 else 2)), _KINDS[opcode]
    if form in "*x":
        return _decode_irregular(code, at, code[start:at])
    size = _OPERAND_BYTES[form]
    if at > start and form in "zZva":
        size = _operand_bytes(form, code[start:at])
    return (_after_modrm(code, at + 1) if form in "BZ" else at + 1) + size, _KINDS[opcode]


def _after_modrm(code: bytes, at: int) -> int:
    return at + (_MODRM_BYTES[code[at]] or (6 if code[at + 1] & 7 == 5 else 2))


def _operand_bytes(form: str, prefixes: bytes) -> int:
    if form == "a":
        return 4 if 0x67 in prefixes else 8
    if _has_rex_w(prefixes):
        return 8 if form == "v" else 4
    return 2 if 0x66 in prefixes else 4


def _has_rex_w(prefixes: bytes) -> bool:
    return bool(prefixes) and prefixes[-1] & 0xF8 == 0x48


def _decode_irregular(code: bytes, at: int, prefixes: bytes) -> tuple[int, int]:
    opcode = code[at]
    if opcode == 0x0F:
        return _decode_0f(code, at + 1, prefixes)
    if opcode in (0x62, 0xC4, 0xC5):
        return _decode_vector(code, at)
    if _FORMS[opcode] == "x":
        return at + 1, UNKNOWN
    # These are groups: a field of the ModRM says which operation it is.
    modrm, end = code[at + 1], _after_modrm(code, at + 1)
    operation, is_slot = modrm >> 3 & 7, modrm & 0xC7 == _RIP_RELATIVE
    if opcode == 0x8F:
        return end, UNKNOWN if operation else MOVE  # Anything but `pop` is AMD's XOP.
    if opcode != 0xFF:
        size = 1 if opcode == 0xF6 else _operand_bytes("z", prefixes)
        return end + (size if operation < 2 else 0), PLAIN  # Only `test` has an immediate.
    if operation == 2:
        return end, CALL_SLOT if is_slot else CALL_UNKNOWN
    if operation == 4 and is_slot:
        return end, JUMP_SLOT
    return end, PLAIN if operation in (0, 1, 6) else UNKNOWN


def _decode_0f(code: bytes, at: int, prefixes: bytes) -> tuple[int, int]:
    opcode = code[at]
    form, kind = _FORMS_0F[opcode], _KINDS_0F[opcode]
    if form == "x":
        return at + 1, UNKNOWN
    if opcode == 0x38:
        kind = _KINDS_0F38[code[at + 1]]
        is_crc32 = kind == V3 and 0xF2 in prefixes  # It shares its opcodes with `movbe`.
        return _after_modrm(code, at + 2), V2 if is_crc32 else kind
    if opcode == 0x3A:
        return _after_modrm(code, at + 2) + 1, _KINDS_0F3A[code[at + 1]]
    if opcode in (0x12, 0x16) and (0xF2 in prefixes or 0xF3 in prefixes):
        kind = V2  # `movddup` and its kin.
    elif opcode == 0xC7 and code[at + 1] >> 3 & 7 == 1 and _has_rex_w(prefixes):
        kind = V2  # `cmpxchg16b`
    return (_after_modrm(code, at + 1) if form in "mB" else at + 1) + _OPERAND_BYTES[form], kind


def _decode_vector(code: bytes, at: int) -> tuple[int, int]:
    """Decode an instruction with a VEX or EVEX prefix: AVX, AVX2, FMA, F16C, BMI or AVX-512."""
    is_evex = code[at] == 0x62
    if is_evex:
        opcode_map, at = code[at + 1] & 7, at + 4
    elif code[at] == 0xC4:
        opcode_map, at = code[at + 1] & 31, at + 3
    else:
        opcode_map, at = 1, at + 2
    if opcode_map not in (_EVEX_MAPS if is_evex else _MASK_KINDS):
        return at, UNKNOWN
    opcode = code[at]
    kind = V4 if is_evex or _MASK_KINDS[opcode_map][opcode] == V4 else V3
    if opcode_map == 1 and opcode == _VZEROUPPER:
        return at + 1, kind
    has_immediate = opcode_map == 3 or (opcode_map == 1 and _FORMS_0F[opcode] == "B")
    return _after_modrm(code, at + 1) + has_immediate, kind
