"""Examines many projects in worker processes, and shrinks and reports those that disagree."""

import os
import shlex
import shutil
import tempfile
import textwrap
from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from differential.project import describe, features, to_json
from differential.properties import AS_BUILT, PROPERTIES, REPAIRED, examine
from differential.shrinker import shrink


def examine_and_forget(project, scratch, subjects=(AS_BUILT, REPAIRED)):
    """Examine a project, and remove its files."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        return examine(project, Path(folder), scratch / f"cache-{os.getpid()}", subjects)


def shrunk(project, disagreement, scratch):
    def still_fails(simpler):
        return disagreement in examine_and_forget(simpler, scratch, [disagreement.subject]).disagreements

    return shrink(project, still_fails)


def report(label, project, disagreement, folder):
    """Build a project in `folder`, to be kept, and return what a person needs to see its fault again."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    again = examine(project, folder, folder / "objects", [disagreement.subject]).disagreements
    detail = again[again.index(disagreement)].detail if disagreement in again else f"{disagreement.detail} (only once)"
    lines = [
        f"{disagreement.subject}: {detail}",
        *describe(project),
        f"kept in {folder}",
        f"again: scripts/differential --project {shlex.quote(to_json(project))}",
    ]
    return f"{label}: {disagreement.property}: {PROPERTIES[disagreement.property]}\n" + textwrap.indent(
        "\n".join(lines), "    "
    )


def run(projects, scratch, keep, *, jobs, shrinks=True):
    """Examine `projects`, a dictionary by label. Print each fault, and return the counts of what happened."""
    counts = Counter()
    known = []  # Each disagreement that was shrunk, and the features that it took.
    with ProcessPoolExecutor(jobs) as pool:
        for label, outcome in _outcomes(pool, projects, scratch, ahead=50 * jobs):
            project = projects[label]
            counts += outcome.counts + Counter({f"projects for {project.target}": 1})
            counts["projects with a disagreement"] += bool(outcome.disagreements)
            for number, found in enumerate(outcome.disagreements):
                counts[f"disagreements: {found.property}"] += 1
                if any(_is_like(found, project, *earlier) for earlier in known):
                    continue
                small = shrunk(project, found, scratch) if shrinks else project
                if not any(_is_like(found, small, *earlier) for earlier in known):
                    known.append((found, small))
                    folder = keep / f"{label.replace(' ', '-')}-{number}"
                    print(report(label, small, found, folder), end="\n\n", flush=True)
    return counts


def _outcomes(pool, projects, scratch, ahead):
    """Yield labels and outcomes in order. Few are begun early, so that an interrupt ends the run soon."""
    pending = deque()
    for label, project in projects.items():
        pending.append((label, pool.submit(examine_and_forget, project, scratch)))
        if len(pending) > ahead:
            yield _finished(*pending.popleft())
    while pending:
        yield _finished(*pending.popleft())


def _finished(label, future):
    try:
        return label, future.result()
    except Exception as error:
        raise RuntimeError(f"{label} could not be examined") from error


def _is_like(found, project, earlier, small):
    """Tell whether a disagreement has the sign of an earlier one, and its project all that the earlier one took."""
    is_same_sign = (found.property, found.sign) == (earlier.property, earlier.sign)
    is_same_system = project.is_windows == small.is_windows and small.target in ("glibc", "windows", project.target)
    if found.property in ("hidden", "crash"):
        return is_same_sign
    return is_same_sign and is_same_system and features(small) <= features(project)
