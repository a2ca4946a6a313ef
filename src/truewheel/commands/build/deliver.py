"""Moves a build's results out of the scratch folder: the release to the output folder, and failures aside."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from truewheel.errors import new_finding
from truewheel.errors.codes import CODES
from truewheel.results.build import Built
from truewheel.util.files import atomic_output, copy_into


def deliver(built: Sequence[Built], out_dir: Path, failed_dir: Path) -> list[Built]:
    """Copy what passed into `out_dir` and the rest into `failed_dir`, and return the results with their new paths.

    If one wheel failed when it was run, none passes. The others have the same Python code and version, and most
    cannot be run on this machine, so delivering them would release just the wheels that nobody has tried.
    """
    if culprit := next(filter(_failed_when_run, built), None):
        built = [_withheld(item, culprit) for item in built]
    delivered = []
    # Every file is written before any is renamed, so that a full disk leaves no part of a release.
    with ExitStack() as outputs:
        for item in built:
            if item.path is None:
                delivered.append(item)
            elif item.status == "failed":
                delivered.append(replace(item, path=None, kept=copy_into(item.path, failed_dir)))
            else:
                output = outputs.enter_context(atomic_output(out_dir / item.path.name))
                with item.path.open("rb") as source:
                    shutil.copyfileobj(source, output)
                output.flush()
                delivered.append(replace(item, path=out_dir / item.path.name))
    return delivered


def _failed_when_run(item: Built) -> bool:
    return any(finding.severity == "error" and CODES[finding.code].fails_release for finding in item.findings)


def _withheld(item: Built, culprit: Built) -> Built:
    if item.status == "failed":
        return item
    cause = (
        f"is not delivered, because {culprit.name} failed when it was run, and they share their Python code and version"
    )
    finding = new_finding("withheld", item.name, cause, "Fix that wheel's error, and build again.")
    return replace(item, status="failed", findings=(*item.findings, finding))
