"""What `show` returns."""

from dataclasses import dataclass
from pathlib import Path

from truewheel.errors import Finding
from truewheel.results import Backport, Dependency, Reason


@dataclass(frozen=True)
class Share:
    """One part of a wheel's bytes."""

    what: str  # The kind of file, such as "Python code", or a library's name.
    files: int  # The number of files.
    size: int  # Their bytes once installed.
    compressed: int | None  # Their bytes in the wheel. None for what is not in it yet, unless measured.


@dataclass(frozen=True)
class Library:
    """A binary in the dependency graph: an extension module, a shared library or a program."""

    name: str  # Its file name.
    location: str  # Its path in the wheel, or on this machine.
    in_wheel: bool  # False if it is on this machine.
    architectures: tuple[str, ...]  # Those that it has code for.
    size: int  # In bytes, uncompressed.
    needs: tuple[Dependency, ...]  # The libraries that it links to directly.
    chain: tuple[str, ...]  # The names on the way to it from an entry point.
    saving: Share  # What leaving it out would save: itself, and all that only it brings in.
    compressed_size: int | None  # Without `detailed`, None for a library on this machine.
    owner: str | None  # The name and version of the package that it comes from. None if unknown, or without `detailed`.
    license: str | None  # That package's licence. None if unknown, or without `detailed`.


@dataclass(frozen=True)
class BackportReach:
    """How low `backport` could take a wheel's binaries."""

    glibc: str | None  # The oldest glibc that it can reach. None if it gains nothing.
    blocked: str | None  # The next glibc down. None if backports go no lower.
    blockers: tuple[Reason, ...]  # What stands in the way of that. A `platform` is empty if no one system is the cure.


@dataclass(frozen=True)
class ShowResult:
    """What `show` found in a wheel or a bare library."""

    path: Path  # The file that is described.
    system: str | None  # The operating system, such as "linux". None when there is no native code.
    claimed_tags: tuple[str, ...]  # The platform tags in the wheel's name; empty for a bare library.
    tags: tuple[str, ...]  # The platform tags that a repair would give; empty when that cannot be known.
    reasons: tuple[Reason, ...]  # Why the tags can be no older.
    roots: tuple[str, ...]  # The locations of the entry points, where the dependency tree starts.
    libraries: tuple[Library, ...]  # Every binary in the wheel, and every one that a repair would bundle.
    shares: tuple[Share, ...]  # The size, by kind of file.
    findings: tuple[Finding, ...]  # Errors that would stop a repair, warnings and notes.
    backport: Backport | None = None  # What a repair would backport. None unless that was asked for, and is needed.
    backport_reach: BackportReach | None = None  # None unless the binaries are for a glibc later than 2.17.
    debug_size: int = 0  # How many of the unpacked bytes are debug data, with those of the libraries to bundle.
