"""The files that go with a distribution: attestations, and signatures."""

import glob
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from truewheel.errors import Finding, new_finding, problem

SUFFIXES = (".attestation", ".asc")


def attestations(path: Path, named: Sequence[Path]) -> tuple[object, ...]:
    """Read the attestations for the distribution at `path`: those beside it, and those among `named`."""
    beside = map(Path, glob.glob(f"{glob.escape(str(path))}.*.attestation"))
    files = {file.name: file for file in (*beside, *named) if _attests(file, path)}
    return tuple(_read(files[name]) for name in sorted(files))


def require_distributions(named: Sequence[Path], distributions: Sequence[Path]) -> None:
    """Raise if an attestation among `named` belongs to none of `distributions`."""
    for file in named:
        if file.suffix == ".attestation" and not any(_attests(file, path) for path in distributions):
            hint = "Name its wheel or sdist too. An attestation is called `DIST.KIND.attestation`."
            raise problem("attestation", file, "belongs to none of the files to publish", hint)


def left_out(named: Sequence[Path], *, is_attested: bool) -> Iterator[Finding]:
    """Yield a finding for each signature or attestation among `named` that is not uploaded."""
    for file in named:
        if file.suffix == ".asc":
            yield new_finding("not-sent", file, "is not sent: PyPI ignores GPG signatures", "Use attestations.")
        elif file.suffix == ".attestation" and not is_attested:
            hint = "Use Trusted Publishing, or pass `--attestations` to send it regardless."
            yield new_finding("not-sent", file, "is not sent: this upload does not use Trusted Publishing", hint)


def _attests(file: Path, distribution: Path) -> bool:
    return file.suffix == ".attestation" and file.name.startswith(f"{distribution.name}.")


def _read(file: Path) -> object:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        raise problem("attestation", file, "is not a JSON attestation", "Make it again, or remove it.") from None
