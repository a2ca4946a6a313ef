"""A short run of each fuzzer that `make fuzz` runs at length."""

import pytest

from support.fuzzing import SHARES, build_seeds, fuzz

pytestmark = pytest.mark.xdist_group("fuzz")


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return build_seeds(tmp_path_factory.mktemp("seeds"))


@pytest.mark.parametrize("target", SHARES)
def test_a_slice_of_make_fuzz(seeds, target, tmp_path):
    assert fuzz(target, seeds[target], 0, round(10_000 * SHARES[target]), tmp_path) == {}
