"""Works out what the release workflow must do for a project: which jobs, and what each needs on its runner."""

import json
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from truewheel import fetch
from truewheel.commands.init import cibuildwheel
from truewheel.commands.init.additions import Additions
from truewheel.commands.init.setup_script import SetupScript
from truewheel.config.project import Project
from truewheel.project.cargo import built_crates
from truewheel.project.cross.limits import obstacles
from truewheel.project.cross.targets import platform_named
from truewheel.project.frontend import inner_backend, requires
from truewheel.project.workflow import RUNNERS, TARGETS, Job, WorkflowPlan, release_workflow
from truewheel.provenance.reading import read_text

_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.15")
_ON_REQUEST = ("3.9", "3.14t", "3.15t")
# The number, where there is one, is the minor version that the stable ABI starts from.
_ABI3 = re.compile(
    rb"""\babi3(?:-py3(\d+))?["']|py-api\s*=\s*["']cp3(\d+)|limited[-_]api["']?\s*[=:]\s*(?:true|["']?cp3(\d+))""",
    re.IGNORECASE,
)
_VERSION_FROM_GIT = re.compile(r"scm|vcs|versioneer|versioningit|dynamic-versioning")


def possible_jobs() -> list[Job]:
    """Return every job that a workflow could have, the oldest Python first."""
    pythons = sorted([*_PYTHONS, *_ON_REQUEST], key=_minor)
    return [Job(platform, python) for python in pythons for platform in RUNNERS]


def _needs_history(project: Project) -> bool:
    """Return whether the version may come from git's tags, through a plugin, a vendored copy of one or setup.py."""
    script = read_text(project.root / "setup.py")
    return any(map(_VERSION_FROM_GIT.search, [*requires(project), script])) or "describe" in script


def release_additions(
    project: Project, script: SetupScript, repository: Path, *, is_wrapper: bool, needs_sdk: bool
) -> Additions:
    """Return the workflow, and the steps that it needs before its first run."""
    attributes = repository / ".gitattributes"
    jobs = _jobs(project, script, is_wrapper)
    targeted = frozenset() if needs_sdk else frozenset(_targeted(project, jobs))
    plan = WorkflowPlan(
        project_folder=project.root.relative_to(repository).as_posix(),
        # No runner has musl for its own.
        jobs=tuple(job for job in jobs if job in targeted or "musl" not in job.platform),
        targeted=targeted,
        truewheel_url=_own_url(),
        needs_sdk=needs_sdk,
        is_rust=bool(built_crates(project, {}, {})),
        is_meson=inner_backend(project) == "mesonpy",
        needs_history=_needs_history(project),
        has_submodules=(repository / ".gitmodules").is_file(),
        has_lfs=attributes.is_file() and b"filter=lfs" in attributes.read_bytes(),
    )
    file = repository / ".github" / "workflows" / "release.yml"
    additions = Additions(files={file: release_workflow(plan)})
    if not file.exists():
        if not plan.truewheel_url:
            additions.steps.append(
                "Before you push: set the repository variable TRUEWHEEL to a URL that pip can install truewheel from, "
                "like git+https://HOST/truewheel@COMMIT"
            )
        if needs_sdk:
            additions.steps.append("Before you push: give each platform's SDK a URL and a SHA-256 in release.yml")
    return additions


def _jobs(project: Project, script: SetupScript, is_wrapper: bool) -> list[Job]:
    """Return a job for each wheel: where one wheel serves several Pythons, only for the oldest."""
    try:
        allowed = SpecifierSet(str(project.document.get("project", {}).get("requires-python", script.python_requires)))
    except InvalidSpecifier:
        allowed = SpecifierSet()  # The backend will say what is wrong with it.
    usual = [job for job in possible_jobs() if job.python in _PYTHONS]
    wanted = cibuildwheel.selected(project, possible_jobs()) if cibuildwheel.has_selection(project) else usual
    jobs = [job for job in wanted or usual if f"3.{_minor(job.python)}.99" in allowed] or usual
    floor = 0 if is_wrapper else _abi3_floor(project)
    if floor is None:
        return jobs
    shared = [job for job in jobs if _minor(job.python) >= floor and (is_wrapper or not job.python.endswith("t"))]
    oldest = {job.platform: job for job in reversed(shared)}
    return [job for job in jobs if job not in shared or job in oldest.values()]


def _targeted(project: Project, jobs: list[Job]) -> Iterator[Job]:
    """Yield the jobs that `--target` can do, on an x86-64 runner."""
    for platform, name in TARGETS.items():
        if not any(obstacles(project, name)):
            of_runner, of_target = (
                {python.name for python in fetch.pythons("linux", arch)}
                for arch in ("x86_64", platform_named(name).arch)
            )
            yield from (job for job in jobs if job.platform == platform and job.python in of_runner & of_target)


def _abi3_floor(project: Project) -> int | None:
    """Return the minor version from which the project builds for the stable ABI, or None if it does not."""
    files = [project.file, project.root / "setup.py", *(crate.manifest for crate in built_crates(project, {}, {}))]
    code = (re.sub(rb"(?m)^\s*#.*", b"", file.read_bytes()) for file in files if file.is_file())
    return max((int(b"".join(groups) or 0) for text in code for groups in _ABI3.findall(text)), default=None)


def _minor(python: str) -> int:
    return int(python.removeprefix("3.").removesuffix("t"))


def _own_url() -> str:
    """Return the URL and commit that this truewheel was installed from, if a runner could use them too.

    See https://packaging.python.org/en/latest/specifications/direct-url-data-structure/
    """
    try:
        origin = json.loads(metadata.distribution("truewheel").read_text("direct_url.json") or "{}")
        url = f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
    except (metadata.PackageNotFoundError, ValueError, KeyError):
        return ""
    # A URL with a user's name in it may hold a token.
    return url if re.fullmatch(r"git\+https://[\w./-]+@[0-9a-f]{40}", url) and "subdirectory" not in origin else ""
