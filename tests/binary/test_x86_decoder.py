"""Holds the x86-64 decoder against LLVM's disassembler and assembler."""

import re

import pytest

from support.rigs import run
from truewheel.binary.x86 import decoder

_LINE = re.compile(r"(?m)^ *([0-9a-f]+): ((?:[0-9a-f]{2} )*[0-9a-f]{2}) *\t(\S+)\t?(.*)$")
_PREFIXES = {"lock", "rep", "repne", "data16", "rex64", "cs", "ds", "addr32"}  # LLVM may print one on its own line.
_BMI = re.compile(r"(andn|bextr|blsi|blsmsk|blsr|bzhi|mulx|pdep|pext|rorx|sarx|shlx|shrx|movbe)[wlq]")


def disassemble(path):
    """(address, bytes, mnemonic, operands) for each instruction that LLVM knows."""
    rows = _LINE.findall(run("llvm-objdump", "-d", path).stdout)
    return [(int(at, 16), bytes.fromhex(code), *text) for at, code, *text in rows if text[0] not in _PREFIXES]


def disagreements(instructions):
    wrong = []
    for address, code, mnemonic, operands in instructions:
        end, kind = decoder.decode(code + b"\xcc" * 16, 0)
        is_vector = (mnemonic[0] in "vk" and mnemonic not in ("verr", "verw")) or bool(_BMI.fullmatch(mnemonic))
        is_right = end == len(code) and is_vector == (kind in (decoder.V3, decoder.V4))
        if re.search(r"%zmm|%k\d|%[xy]mm(1[6-9]|[23]\d)", operands):
            is_right &= kind == decoder.V4
        if mnemonic.startswith(("j", "call")) and operands.startswith("0x"):
            expected = {"jmp": decoder.JUMP, "callq": decoder.CALL}.get(mnemonic, decoder.BRANCH)
            block = decoder.decode_block(code, address)
            is_right &= (block.kind, block.target) == (expected, int(operands.split()[0], 16))
        # To give up is safe, but only for what compilers do not write.
        if not is_right and not (kind == decoder.UNKNOWN and mnemonic.startswith(("x", "<unknown>"))):
            wrong.append(f"{code.hex()} {mnemonic} {operands}: {end} bytes of kind {kind}")
    return wrong


@pytest.mark.parametrize("library", ["libc.so.6", "libm.so.6"])
def test_every_instruction_of_glibc_is_decoded_as_llvm_does(library):
    instructions = disassemble(run("gcc", f"-print-file-name={library}").stdout.strip())
    assert len(instructions) > 50_000 and any(mnemonic.startswith("v") for _, _, mnemonic, _ in instructions)
    assert disagreements(instructions) == []


def test_the_comparison_notices_a_wrong_length_level_and_target():
    wrong = [(0, b"\x90\x90", "nop", ""), (0, b"\x90", "vzeroupper", ""), (0, b"\xeb\x00", "jmp", "0x3")]
    assert len(disagreements(wrong)) == 3


LEVELS = {
    1: "pxor %xmm0,%xmm0; movlps (%rax),%xmm0; cmpxchg8b (%rax); tzcnt %eax,%eax; endbr64; cpuid; xgetbv; "
    "movabs 0x1122334455667788,%al; movw $1,8(,%rax,4); testw $1,%ax; enter $8,$0; pshufd $1,%xmm0,%xmm1",
    2: "movddup %xmm0,%xmm1; haddps %xmm0,%xmm1; pshufb %xmm0,%xmm1; pinsrq $1,%rax,%xmm0; popcnt %eax,%eax; "
    "crc32l %eax,%eax; pcmpistri $1,(%rax),%xmm0; cmpxchg16b (%rax); roundsd $1,%xmm0,%xmm0",
    3: "vzeroupper; vxorps %xmm0,%xmm0,%xmm0; vpshufd $1,%ymm8,%ymm9; vfmadd231pd (%r8),%ymm0,%ymm1; "
    "shlx %eax,%eax,%eax; rorx $1,%rax,%rax; movbe (%rax),%eax; vcvtph2ps %xmm0,%ymm0",
    4: "vaddps %zmm0,%zmm1,%zmm2; kmovw %eax,%k1; kshiftrw $1,%k1,%k2; vpternlogd $1,64(%rax),%xmm1,%xmm2",
}


@pytest.mark.parametrize("level", LEVELS)
def test_each_instruction_has_its_level(elf, level):
    instructions = disassemble(elf.compile(elf.output("code.o"), LEVELS[level] + "\n", "-c", suffix=".s"))
    assert len(instructions) == LEVELS[level].count(";") + 1
    for _, code, mnemonic, _ in instructions:
        end, kind = decoder.decode(code + bytes(16), 0)
        assert (end, max(kind, 1)) == (len(code), level), mnemonic


@pytest.mark.parametrize("code", [b"", b"\x48", b"\xc5\xf8", b"\xe8\x00\x00", b"\x66" * 175, b"\x06"])
def test_code_that_is_cut_short_or_invalid_is_not_followed(code):
    assert decoder.decode_block(code, 0).kind == decoder.UNKNOWN
