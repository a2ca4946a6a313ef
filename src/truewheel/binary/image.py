"""The facts that every binary format yields."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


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

    def imported_symbols(self) -> Iterable[str]:
        """Return the imported symbols that are not weak: the image cannot load without them."""
        raise NotImplementedError
