"""Finds the files of a release that is named by a wheel, a folder, or `NAME==VERSION`."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path

from truewheel.analysis.audience import Offer
from truewheel.errors import problem, usage_error
from truewheel.util.text import abbreviate
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.wheelfile import open_wheel

_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*===?\s*([\w.!+-]+)\s*")
_FORMS = "Name a wheel, a folder of wheels, or a published release as `NAME==VERSION` or `NAME==latest`."


@dataclass(frozen=True)
class Side:
    """One of the two releases."""

    title: str
    offers: tuple[Offer, ...]
    has_sdist: bool
    is_one_wheel: bool  # It was named as such, and so says nothing of the release's other wheels.
    fetch: Callable[[Offer], AbstractContextManager[Path]]  # Gives a wheel's path, for the length of a block.


def find_side(name: str, index_url: str | None, stack: ExitStack) -> Side:
    """Return the release that a command-line argument names. Its connection lasts until `stack` is closed."""
    if not os.path.lexists(name) and (match := _REQUIREMENT.fullmatch(name)):
        from truewheel.commands.diff.published import published_side

        return published_side(match[1], match[2], index_url, stack)
    path = Path(name)
    if path.is_dir():
        return _local_side(path, sorted(path.glob("*.whl")), has_sdist=any(path.glob("*.tar.gz")))
    if path.suffix != ".whl":
        raise usage_error(name, "is not a wheel or a folder" if path.exists() else "does not exist", _FORMS)
    return _local_side(path, [path], has_sdist=False)


def _local_side(path: Path, wheels: list[Path], *, has_sdist: bool) -> Side:
    if not wheels:
        raise problem("io", path, "holds no wheel", "Build first, or name another folder.")
    paths = {offer_of(wheel): wheel for wheel in wheels}
    versions = list(dict.fromkeys(offer.name.version for offer in paths))
    if len(versions) > 1:
        cause = f"holds wheels of several versions: {abbreviate(versions)}"
        raise problem("release", path, cause, "Give each release a folder of its own.")
    project = min((offer.name.distribution for offer in paths), key=len)
    return Side(
        f"{project} {versions[0]}", tuple(paths), has_sdist, wheels == [path], lambda one: nullcontext(paths[one])
    )


def offer_of(path: Path) -> Offer:
    """Return what an index would tell of a wheel."""
    with open_wheel(path) as wheel:
        requires_python = ",".join(metadata_values(wheel.metadata_text(), "Requires-Python"))
        return Offer(path.name, wheel.name, requires_python, wheel.archive.size)
