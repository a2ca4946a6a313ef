from hypothesis import given
from hypothesis import strategies as st

from truewheel.util.pieces import Span, Zeros, assemble, assemble_over

ORIGINAL = bytes(range(1, 41))
SPANS = st.builds(Span, st.sampled_from([0, 10, 20]), st.sampled_from([0, 10, 20]))


@given(st.lists(SPANS | st.builds(Zeros, st.just(10)) | st.just(b"0123456789"), max_size=6))
def test_assembling_in_place_gives_the_same_bytes(pieces):
    assert assemble_over(bytearray(ORIGINAL), pieces) == assemble(ORIGINAL, pieces)
