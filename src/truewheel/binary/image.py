"""The facts that every binary format yields."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple


class Detail(IntEnum):
    """How much to read. Each level costs more than the one before, and includes it."""

    LINKS = 1
    SYMBOLS = 2
    SIGNATURES = 3


class Need(NamedTuple):
    """A library that an image asks the loader for, spelled as in the file."""

    name: str
    optional: bool = False
    delayed: bool = False  # It is opened while the program runs.


# unavoidable: no path through some start-up code gets round such an instruction.    reachable: one path has one.
# note: ELF's "ISA used" note lists the level.    sample: the functions that were sampled are compiled for it.
CpuSign = Literal["unavoidable", "reachable", "note", "sample"]


class CpuUse(NamedTuple):
    """A sign that an image needs an x86-64 level above the baseline."""

    level: int
    sign: CpuSign
    may_be_guarded: bool = True  # A test of the CPU may keep it from running, if the file has such a test at all.
    start: str = ""  # The start-up code, as messages name it.
    address: int = 0  # Of the instruction.
    module: str = ""  # That code runs only if the file is imported as this module.


@dataclass(frozen=True, kw_only=True, eq=False)
class Image:
    """The code for one architecture. A file holds one image, except that a fat Mach-O holds several."""

    system: str  # The operating system, which the format alone does not tell: ELF may be "linux" or "android".
    system_title: str  # As messages name it, such as "the iOS simulator".
    arch: str  # As wheel tags spell it.
    is_program: bool
    soname: str | None  # The name it gives itself: ELF's soname, Mach-O's install name or PE's export name.
    needs: tuple[Need, ...]
    modules: frozenset[str]  # The Python modules that it has an init function for.
    exports: frozenset[str] | None  # None unless they were asked for.
    cpu_uses: tuple[CpuUse, ...] | None = None  # None unless it is x86-64 code and symbols were asked for.

    @property
    def is_x86_64(self) -> bool:
        """Return whether it is x86-64 code, which Windows calls amd64."""
        return self.arch in ("x86_64", "amd64")

    def imported_symbols(self) -> Iterable[str]:
        """Return the imported symbols that are not weak: the image cannot load without them."""
        raise NotImplementedError
