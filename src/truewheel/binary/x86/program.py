"""An x86-64 binary as it lies in memory, whatever its format."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from truewheel.binary.x86 import decoder
from truewheel.binary.x86.decoder import Block, decode_block
from truewheel.util.pieces import Buffer

POINTER = 8
MOST_CONSTRUCTORS = 20_000
_NAME_BYTES = 64
_BLOCK_BYTES = decoder.LONGEST_BLOCK + decoder.LONGEST_INSTRUCTION
CONSTRUCTOR = "a constructor"


class Region(NamedTuple):
    """A part of the file that is mapped into memory."""

    address: int
    size: int
    offset: int
    is_code: bool


class Start(NamedTuple):
    """A function that the loader, the C runtime or Python calls without asking what the CPU has."""

    title: str  # As messages name it.
    address: int
    module: str = ""  # It runs only if the file is imported as this module.
    runtime_depth: int = 0  # How many levels of calls, from this function down, are the C runtime's own code.


class Program(ABC):
    """The memory of one image. An address that the file does not fill reads as nothing, and raises no error."""

    noted_level = 1  # The highest level that the toolchain says is used anywhere in the code.

    def __init__(self, data: Buffer, regions: Iterable[Region]) -> None:
        self.data = data
        self.regions = sorted(region for region in regions if region.size)
        self._addresses = [region.address for region in self.regions]
        self._blocks: dict[int, Block] = {}

    @abstractmethod
    def starts(self) -> Iterator[Start]:
        """Yield what runs when the file is loaded or, if it is a program, started."""

    @abstractmethod
    def export(self, name: str) -> int:
        """Return the address of an exported function, or 0."""

    @abstractmethod
    def pointer_at(self, address: int) -> int:
        """Return the address that a pointer holds once the file is loaded, or 0 if that is not in this file."""

    @abstractmethod
    def function_in(self, slot: int) -> int | str:
        """Return what a call through the pointer at `slot` reaches: an address, or an import's name.

        It is "" if that is decided at run time.
        """

    @abstractmethod
    def read_function_table(self) -> tuple[int, Sequence[int]]:
        """Return an address, and the distance from it to each function that the file lists, in order."""

    @cached_property
    def function_table(self) -> tuple[int, Sequence[int]]:
        """What `read_function_table` returns."""
        return self.read_function_table()

    def next_function(self, address: int) -> int | None:
        """Return the first function that is known to start at or after `address`."""
        base, distances = self.function_table
        index = bisect_left(distances, address - base)
        return base + distances[index] if index < len(distances) else None

    def region_of(self, address: int) -> Region | None:
        """Return the region that holds `address`."""
        index = bisect_right(self._addresses, address) - 1
        if index >= 0 and address - self._addresses[index] < self.regions[index].size:
            return self.regions[index]
        return None

    def is_code(self, address: int) -> bool:
        """Return whether `address` is executable. A null pointer is not, even where the file's header is."""
        region = self.region_of(address)
        return address != 0 and region is not None and region.is_code

    def locate(self, address: int, size: int) -> tuple[int, int]:
        """Return where `size` bytes at `address` start and end in the file. They are cut off at their region's end."""
        if not (region := self.region_of(address)):
            return 0, 0
        start = region.offset + address - region.address
        return start, min(start + size, region.offset + region.size)

    def read(self, address: int, size: int) -> bytes:
        """Return at most `size` bytes from `address`."""
        start, end = self.locate(address, size)
        return bytes(self.data[start:end])

    def number_at(self, address: int, size: int = POINTER) -> int:
        """Return the unsigned number that the file has at `address`."""
        return int.from_bytes(self.read(address, size), "little")

    def name_at(self, address: int) -> str:
        """Return the start of the name at `address`. It is enough to know a function of the system by."""
        return self.read(address, _NAME_BYTES).partition(b"\0")[0].decode("latin-1")

    def block(self, address: int) -> Block:
        """Return the block of instructions that starts at `address`."""
        if (block := self._blocks.get(address)) is None:
            code = b""
            if (region := self.region_of(address)) and region.is_code:
                start = region.offset + address - region.address
                code = bytes(self.data[start : min(start + _BLOCK_BYTES, region.offset + region.size)])
            block = self._blocks[address] = decode_block(code, address)
        return block

    def callee(self, block: Block) -> int | str:
        """Return what the call or jump that ends `block` reaches, past the linker's stub, as `function_in` does."""
        if block.kind in (decoder.CALL, decoder.JUMP):
            stub = self.block(block.target)
            return self.function_in(stub.target) if stub.kind == decoder.JUMP_SLOT else block.target
        return self.function_in(block.target) if block.kind in (decoder.CALL_SLOT, decoder.JUMP_SLOT) else ""

    def constructors_in(self, address: int, size: int) -> Iterator[Start]:
        """Yield the functions in a table of pointers."""
        start, end = self.locate(address, min(size, MOST_CONSTRUCTORS * POINTER))
        for slot in range(address, address + end - start, POINTER):
            yield Start(CONSTRUCTOR, self.pointer_at(slot))
