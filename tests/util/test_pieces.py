import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from truewheel.util.pieces import Span, Zeros, assemble, assemble_over, stream
from truewheel.util.scratch import Scratch

ORIGINAL = bytes(range(1, 41))
LARGE = 1 << 20
SPANS = st.builds(Span, st.sampled_from([0, 10, 20]), st.sampled_from([0, 10, 20]))


@given(st.lists(SPANS | st.builds(Zeros, st.just(10)) | st.just(b"0123456789"), max_size=6))
def test_assembling_in_place_gives_the_same_bytes(pieces):
    assert assemble_over(bytearray(ORIGINAL), pieces) == assemble(ORIGINAL, pieces)


@pytest.mark.parametrize("end", [Span(9, 1000), Span(9, LARGE - 9), Zeros(2 * LARGE)])
def test_scratch_memory_is_edited_in_place_and_used_again(end):
    scratch, pieces = Scratch(), [Span(0, 5), b"edit", end, Span(3, 20)]
    for seed in range(2):
        original = random.Random(seed).randbytes(LARGE)
        memory = scratch.take(LARGE)
        memory[:] = original
        assert b"".join(stream(memory, pieces, 1 << 16)) == assemble(original, pieces)
        assert assemble_over(memory, pieces)[:] == assemble(original, pieces)
