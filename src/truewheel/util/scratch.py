"""Memory to read files into and edit them in, which each thread uses again and again.

A new `bytearray` is filled with zeros while the interpreter's lock is held, and the system maps its pages afresh.
"""

import mmap
import sys
import threading
from contextlib import suppress

# For less than this, the calls that resize a mapping cost more than they save.
_SMALLEST = 256 << 10


class Memory(mmap.mmap):
    """A mapping that has no file behind it."""


class Scratch(threading.local):
    """One buffer for each thread."""

    _memory: Memory | None = None

    def take(self, size: int) -> bytearray | Memory:
        """Return `size` writable bytes, which may hold anything. They are this thread's until it asks again."""
        # Only Linux resizes a mapping without copying it.
        if size < _SMALLEST or sys.platform != "linux":
            return bytearray(size)
        if self._memory is None:
            self._memory = Memory(-1, size, flags=mmap.MAP_PRIVATE)
            # Huge pages take far fewer faults to fill. A kernel that is built without them refuses the advice.
            with suppress(OSError):
                self._memory.madvise(mmap.MADV_HUGEPAGE)
        self._memory.resize(size)
        return self._memory
