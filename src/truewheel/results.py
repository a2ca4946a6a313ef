"""What the public functions return. `--json` prints these, field for field."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from truewheel.errors import Finding

# Called with what is being done, how much of it is done, and how much there is.
Progress = Callable[[str, int, int], None]

# Where a needed library comes from:
#   wheel: it is in the wheel.                  host: it is on this machine, and would be bundled.
#   system: the tag promises it.                external: the user's machine must provide it.
#   provided: another distribution has it.      interpreter: it is Python's own library.
#   absent: it is optional, and not found.      missing: it is required, and not found.
LinkKind = Literal["wheel", "host", "system", "external", "provided", "interpreter", "absent", "missing"]
# Who supplied a library that was loaded. "dependency" is another installed distribution, and "outside" is a
# file that only this machine happens to have.
Origin = Literal["wheel", "dependency", "interpreter", "system", "external", "outside"]
# What a difference between two releases is about. docs/comparing.md explains each.
Topic = Literal[
    "platform", "python", "floor", "fallback", "sdist", "cpu", "fault", "library", "external", "package", "extension",
    "module", "symbol", "script", "requirement", "licence",
]  # fmt: skip


@dataclass(frozen=True)
class Reason:
    """Why the tag can be no older: the last file of `chain` needs something that older systems lack."""

    chain: tuple[str, ...]  # The file names on the way from an entry point to the binary with the need.
    needs: str  # What it needs, such as "hypot@GLIBC_2.35".
    platform: str  # The oldest system that has it, such as "glibc 2.35".


@dataclass(frozen=True)
class Dependency:
    """A library that a binary needs, and where it comes from."""

    name: str  # The name that the binary asks for.
    kind: LinkKind  # Where the library comes from.
    location: str | None  # A `Library.location`, or the distribution that provides it, or else None.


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
class Difference:
    """A way in which backported binaries may behave otherwise than they did."""

    symbols: tuple[str, ...]  # The functions concerned.
    effect: str  # What a caller could notice.


@dataclass(frozen=True)
class Backport:
    """What was changed so that binaries run on an older glibc than they were built for."""

    glibc: str  # The oldest that they now run on, such as "2.28".
    files: tuple[str, ...]  # The changed binaries' paths in the repaired wheel. Empty from `show`.
    rebound: tuple[str, ...]  # The symbols that are now taken from the system as an older glibc has them.
    shimmed: tuple[str, ...]  # The symbols that a bundled shim now provides.
    features: tuple[str, ...]  # The loader's features that were rewritten as older ones.
    private_libraries: tuple[str, ...]  # System libraries that are bundled, since the floor's are too old.
    differences: tuple[Difference, ...]  # Every known change in behaviour.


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


@dataclass(frozen=True)
class Bundled:
    """A library that a repair copies into the wheel."""

    name: str  # The name that it was asked for by.
    source: str  # Its path on this machine.
    member: str  # Its path in the repaired wheel.
    size: int  # The original's size in bytes.


@dataclass(frozen=True)
class RepairResult:
    """What `repair` did, or would do after a dry run."""

    source: Path  # The input wheel.
    output: Path  # The repaired wheel.
    size: int | None  # The output's bytes. None after a dry run, which writes nothing.
    tags: tuple[str, ...]  # The output's platform tags.
    reasons: tuple[Reason, ...]  # Why the tags can be no older.
    bundled: tuple[Bundled, ...]  # The libraries that were copied in.
    edited: tuple[str, ...]  # The paths of the input's own files that were changed.
    external: tuple[str, ...]  # The libraries that users' machines must provide.
    provided: tuple[Dependency, ...]  # The libraries that other distributions provide.
    findings: tuple[Finding, ...]  # Warnings and notes. Errors are raised.
    backport: Backport | None = None  # None unless a backport was asked for, and was needed.
    debug_files: tuple[Path, ...] = ()  # What was kept in `debug_dir`.


@dataclass(frozen=True)
class Unexamined:
    """Something that a verdict does not cover."""

    what: str  # A file, a module, or a kind of fault.
    why: str  # The reason that it was left out.


@dataclass(frozen=True)
class CheckedFile:
    """What `check` found in one wheel or sdist."""

    path: Path  # The file that was checked.
    ok: bool  # Whether it has no errors, nor warnings under `strict`.
    findings: tuple[Finding, ...]  # All but those whose codes are ignored.
    not_examined: tuple[Unexamined, ...] = ()  # What `ok` does not cover.


@dataclass(frozen=True)
class CheckResult:
    """What `check` found."""

    ok: bool  # Whether every file passed.
    files: tuple[CheckedFile, ...]  # One for each wheel or sdist.


@dataclass(frozen=True)
class Loaded:
    """A library that was loaded while a wheel was verified."""

    path: str  # The file that was loaded.
    origin: Origin  # Who supplied it.


@dataclass(frozen=True)
class Verification:
    """The outcome of verifying one wheel under one interpreter."""

    python: str  # The interpreter's path.
    description: str  # The interpreter, as it is named to a person.
    status: Literal["verified", "failed", "not verified"]  # "not verified": nothing failed, but it is unproven.
    exercised: tuple[str, ...]  # The modules that were imported and the libraries that were loaded.
    loaded: tuple[Loaded, ...]  # The libraries that this brought into the process.
    tested: bool  # Whether the test command ran, and is known to have used this install.
    findings: tuple[Finding, ...]  # What went wrong, or could not be tried.
    python_version: str = ""  # Such as "3.12.4". Empty if no Python was run.
    glibc: str | None = None  # The version that it ran on, if it ran on glibc.
    cpu: str = ""  # Such as "x86-64-v2", or only the architecture.
    sealed: bool = False  # Whether this machine's other files were hidden from the imports and loads.
    oldest: bool = False  # Whether this is the run that `oldest` asks for.
    beside: tuple[str, ...] = ()  # The other projects that it was imported with, in one process.
    not_examined: tuple[Unexamined, ...] = ()  # What the status does not cover.


@dataclass(frozen=True)
class VerifyResult:
    """What `verify` proved about one wheel."""

    wheel: Path  # The wheel's path.
    ok: bool  # Whether it was verified under every interpreter.
    runs: tuple[Verification, ...]  # One for each interpreter.


@dataclass(frozen=True)
class MergeResult:
    """What `merge` wrote."""

    output: Path
    tags: tuple[str, ...]  # Its platform tags.
    joined: tuple[str, ...]  # The members that now have code for both architectures.
    findings: tuple[Finding, ...]  # Its warnings.


@dataclass(frozen=True)
class Delta:
    """One way in which a release differs from an older one."""

    topic: Topic
    action: Literal["added", "removed", "changed", "raised", "lowered"]
    name: str  # What it is about, such as "CPython 3.9", "glibc" or a library's own name.
    old: str = ""  # The version or other value, where there is one.
    new: str = ""
    items: tuple[str, ...] = ()  # The symbols that a library lost.
    where: tuple[str, ...] = ()  # The systems, platforms, Pythons or wheels that it holds for. Empty for all.
    breaks: bool = False  # Whether it leaves some user of the old release without a working wheel.


@dataclass(frozen=True)
class SizeChange:
    """The compressed bytes of one binary, or of one folder's other files, in two wheels."""

    name: str
    old: int
    new: int


@dataclass(frozen=True)
class WheelPair:
    """The wheel that some users got, and the one that they get now."""

    old: str  # File names.
    new: str
    label: str  # As `Delta.where` names it, such as "cp312-win_amd64".
    old_size: int
    new_size: int
    sizes: tuple[SizeChange, ...]  # The greatest change first.


@dataclass(frozen=True)
class DiffResult:
    """What `diff` found."""

    old: str  # The project's name and version.
    new: str
    ok: bool  # Whether no change `breaks`.
    changes: tuple[Delta, ...]
    pairs: tuple[WheelPair, ...]  # The wheels whose contents were compared.
    not_examined: tuple[Unexamined, ...]  # What `ok` and `changes` do not cover.


@dataclass(frozen=True)
class Built:
    """One wheel or sdist of a build.

    The status "checked" is for an sdist, and "local" for a wheel that was neither repaired nor verified.
    """

    name: str  # Its file name, or a description if the build failed before it had one.
    path: Path | None  # Where it was written. None if it failed.
    status: Literal["verified", "not verified", "checked", "local", "failed"]  # How far it got.
    findings: tuple[Finding, ...]  # Those of all its steps.
    tested: bool = False  # Whether the test command ran against it, under every interpreter.
    kept: Path | None = None  # Where a file that failed was put aside, for debugging.
    runs: tuple[Verification, ...] = ()  # Its verification under each interpreter.
    backport: Backport | None = None  # None unless a backport was asked for, and was needed.
    target: str = ""  # The named target that it was built for, if any.
    pythons: tuple[str, ...] = ()  # Those that it was built for: versions on a named target, and otherwise paths.
    debug_files: tuple[Path, ...] = ()  # What was kept in `debug_dir`.


@dataclass(frozen=True)
class PlannedTarget:
    """One target of a build, as it is known beforehand."""

    name: str  # "native" for this machine.
    pythons: tuple[str, ...]  # Empty if none was chosen.
    compiler: str
    verified_on: str


@dataclass(frozen=True)
class Download:
    """A compiler, a Python or the like, which a build would fetch."""

    title: str
    size: int  # In bytes.


@dataclass(frozen=True)
class BuildResult:
    """What `build` made."""

    ok: bool  # Whether nothing failed.
    built: tuple[Built, ...]  # Each wheel and sdist, including those that failed.
    planned: tuple[PlannedTarget, ...] = ()
    downloads: tuple[Download, ...] = ()  # Only in a dry run, which builds nothing.


@dataclass(frozen=True)
class DevelopResult:
    """What `develop` installed."""

    python: str  # The interpreter that the project was installed for.
    libraries: tuple[Path, ...]  # The prebuilt libraries that the install uses.
    findings: tuple[Finding, ...] = ()  # Its warnings.


@dataclass(frozen=True)
class Change:
    """What `init` did to one file."""

    path: Path  # The file.
    action: Literal["created", "changed", "kept"]  # "kept" means that it was left as it was.
    diff: str  # The lines added to pyproject.toml, as in a unified diff; empty for other files.


@dataclass(frozen=True)
class InitResult:
    """What `init` did."""

    changes: tuple[Change, ...]  # One for each file that the project should have.
    next_steps: tuple[str, ...]  # What is left for the user to do, as sentences.


@dataclass(frozen=True)
class Published:
    """What `publish` did with one file."""

    path: Path  # The wheel or sdist.
    status: Literal["uploaded", "skipped", "pending"]  # "skipped": already there. "pending": a dry run.


@dataclass(frozen=True)
class PublishResult:
    """What `publish` did."""

    repository: str  # The upload URL, without credentials.
    files: tuple[Published, ...]  # Wheels first, then sdists.
    rehearsed: tuple[VerifyResult, ...]  # One for each wheel, if there was a rehearsal.
    findings: tuple[Finding, ...]  # Warnings and notes. Errors are raised.


@dataclass(frozen=True)
class CacheEntry:
    """One folder in the cache."""

    kind: str  # Such as "recipes", "sources", "toolchains", "tools" or "logs".
    path: Path  # The folder.
    size: int  # Of its files, in bytes.
    last_used: str  # When a build last turned to it, in ISO 8601 and UTC.
    status: Literal["idle", "in use", "pruned"]  # One that a running build uses is never pruned.


@dataclass(frozen=True)
class CacheResult:
    """What `cache` found."""

    folder: Path  # The cache's root.
    entries: tuple[CacheEntry, ...]  # Those that were asked for, by kind and name.
