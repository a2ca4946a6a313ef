"""Looks up single rows of a binary's tables, so that a large table costs no more than a small one."""

import sys
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal

from truewheel.binary.x86.program import Program

_MOST_FALSE_MATCHES = 20_000  # Other fields may hold the same bytes as a key.


class Table:
    """Rows of one size. `keys` has the first field of each, whose `array` type code is `code`."""

    def __init__(self, program: Program, address: int, size: int, row_size: int, code: Literal["i", "I", "Q"]) -> None:
        self._data, self._row_size = program.data, row_size
        self._start, end = program.locate(address, size)
        self._end = end - (end - self._start) % row_size
        view = memoryview(self._data)[self._start : self._end].cast(code)
        self._key_size = view.itemsize
        self.keys: Sequence[int] = view[:: row_size // view.itemsize]
        if sys.byteorder == "big":
            self.keys = swapped = array(code, self.keys)
            swapped.byteswap()

    def row(self, index: int) -> bytes:
        """Return all the bytes of a row."""
        start = self._start + index * self._row_size
        return bytes(self._data[start : start + self._row_size])

    def search(self, key: int) -> int | None:
        """Return the number of the row with this key, in a table that is sorted."""
        index = bisect_left(self.keys, key)
        return index if index < len(self.keys) and self.keys[index] == key else None

    def find(self, key: int) -> int | None:
        """Return the number of the first row with this key."""
        wanted, position = key.to_bytes(8, "little")[: self._key_size], self._start
        for _ in range(_MOST_FALSE_MATCHES):
            if (position := self._data.find(wanted, position, self._end)) < 0:
                break
            index, excess = divmod(position - self._start, self._row_size)
            if not excess:
                return index
            position += self._row_size - excess
        return None
