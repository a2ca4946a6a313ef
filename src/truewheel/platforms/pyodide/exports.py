"""What each ABI's runtime offers to side modules, from the file that scripts/update-pyodide writes."""

from collections.abc import Mapping, Set
from functools import cache
from typing import NamedTuple

from truewheel.util.files import read_name_groups


class Exports(NamedTuple):
    """The symbols of one ABI."""

    signatures: Mapping[str, str]  # As binary/wasm/reader.py spells them.
    uneven: Set[str]  # Those of them that only some of the ABI's releases have.


@cache
def exports_of(abi: str) -> Exports:
    """Return the symbols of an ABI in `ABIS`."""
    signatures: dict[str, str] = {}
    uneven: set[str] = set()
    for group, names in read_name_groups(__file__, "exports.txt"):
        signature, *abis = group.split()
        if abi in abis or f"{abi}?" in abis:
            signatures |= dict.fromkeys(names, signature)
        if f"{abi}?" in abis:
            uneven.update(names)
    return Exports(signatures, uneven)
