"""Verifies a wheel in the real Pyodide, under Node."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from truewheel import fetch
from truewheel.commands.verify.conclusion import status_of
from truewheel.commands.verify.pyodide import dependencies
from truewheel.commands.verify.pyodide.session import Session, Step, abi_in
from truewheel.commands.verify.request import Request
from truewheel.commands.verify.targets import Targets, find_targets
from truewheel.errors import Finding, merged, new_finding, problem, usage_error
from truewheel.errors.hints import Hint, Option
from truewheel.fetch.pyodide import FOLDER, oldest_pyodide
from truewheel.platforms.pyodide.abis import ABIS, abi_of_tag
from truewheel.results import Unexamined
from truewheel.results.verify import Verification
from truewheel.util import cache
from truewheel.util.files import scratch_folder
from truewheel.util.text import abbreviate
from truewheel.wheel import places

_LOG_LINES = 12
_HOW_TO_GET_ONE = "Pass `--oldest` to fetch it, or name npm's `pyodide` folder with `--python`."


def verify_in_pyodide(pythons: Sequence[str], request: Request) -> list[Verification]:
    """Verify in each of `pythons`, which are folders that hold Pyodide, and in the oldest release if that is asked.

    With neither, the project's own node_modules/pyodide serves, or else a release that is in the cache.
    """
    abis = list(filter(None, map(abi_of_tag, request.wheel.name.platforms)))
    folders = [Path(python).absolute() for python in pythons]
    if stranger := next((folder for folder in folders if not abi_in(folder)), None):
        raise usage_error("--python", f"{stranger} is not a folder that holds Pyodide", _HOW_TO_GET_ONE)
    own = request.project / "node_modules/pyodide"
    if not folders and not request.settings.oldest and abi_in(own) in abis:
        folders = [own]
    if not (node := shutil.which("node")):
        return [
            _not_run(request, "needs Node to be run, and there is no `node` on `PATH`", "Install Node 20 or later.")
        ]
    with cache.using_cache():
        pinned = list(filter(None, map(oldest_pyodide, abis)))
        if not request.settings.oldest:
            pinned = [] if folders else list(filter(fetch.is_fetched, pinned))
        runs = [_Run(request, node, root / FOLDER, is_oldest=True) for root in fetch.fetch(pinned, request.progress)]
        runs += [_Run(request, node, folder, is_oldest=False) for folder in folders]
        if not runs:
            return [_not_run(request, f"is for Pyodide {abbreviate(abis)}, which is not here", _HOW_TO_GET_ONE)]
        return [run.verify() for run in runs]


def _not_run(request: Request, cause: str, hint: str) -> Verification:
    finding = new_finding("cannot-run", request.wheel.archive.path.name, cause, hint)
    return Verification("", "Pyodide", "not verified", exercised=(), loaded=(), tested=False, findings=(finding,))


@dataclass
class _Run:
    """The state of verifying in one runtime."""

    request: Request
    node: str
    runtime: Path
    is_oldest: bool
    findings: list[Finding] = field(default_factory=list)
    exercised: list[str] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)

    def verify(self) -> Verification:
        """Install the wheel, import all of it, and run the tests."""
        request, wheel, abi = self.request, self.request.wheel, abi_in(self.runtime) or ""
        if not any(tag == "any" or abi_of_tag(tag) == abi for tag in wheel.name.platforms):
            return _not_run(request, f"is not for the Pyodide in {self.runtime}, whose ABI is {abi}", _HOW_TO_GET_ONE)
        nodes = request.survey.graph.links if request.survey else ()
        targets = find_targets(wheel, [node for node in nodes if ".so" in node.name], request.settings.skip)
        is_tested = False
        with scratch_folder() as scratch:
            session = Session(self.node, self.runtime, scratch, request.timeout)
            own = Step("install", os.path.abspath(wheel.archive.path))
            request.announce("Loading")
            requirements = dependencies.requirements_of(wheel)
            needed = self._downloaded(requirements, abi, scratch / "dependencies")
            # Without its dependencies, its libraries can still be loaded, as installing it does.
            self._load(session, needed or [], own, targets, imports=needed is not None, abi=abi)
            if status_of(self.findings) != "failed" and request.survey:
                # An import proves little here: a function that nothing defines is missed only when it is called.
                found = [*request.survey.findings, *merged(request.survey.platform.audit_symbols(request.survey.graph))]
                self.findings += [_unsettled(finding) for finding in found if finding.severity != "note"]
            if status_of(self.findings) == "verified" and request.settings.test:
                request.announce("Testing")
                lines = [*requirements, *request.settings.test_requires]
                if (needed := self._downloaded(lines, abi, scratch / "tests")) is not None:
                    is_tested = self._test(session, [*needed, own], request.settings.test, targets)
        if status_of(self.findings) == "verified" and not self.exercised and not is_tested:
            cause, hint = "has nothing that was imported or loaded", "Skip less, or give a test command that uses it."
            self.findings.append(new_finding("nothing-exercised", wheel.archive.path.name, cause, hint))
        python = self.versions.get("python", "")
        return Verification(
            python=str(self.runtime),
            description=f"Pyodide {self.versions.get('pyodide')}, CPython {python}, wasm32",
            status=status_of(self.findings),
            exercised=tuple(self.exercised),
            loaded=(),
            tested=is_tested,
            findings=tuple(dict.fromkeys(self.findings)),
            python_version=python,
            cpu="wasm32",
            sealed=True,  # The runtime's file system is its own.
            oldest=self.is_oldest,
            not_examined=self._not_examined(targets),
        )

    def _downloaded(self, lines: Sequence[str], abi: str, folder: Path) -> list[Step] | None:
        """Return the steps that install these requirements, or None, with a finding, if they cannot be had."""
        try:
            if lines and abi not in ABIS:
                raise dependencies.UnavailableError(f"has dependencies, and the Python of the ABI {abi} is not known")
            python = f"3.{ABIS[abi].python.removeprefix('cp3')}" if lines else ""
            return [Step("install", str(path)) for path in dependencies.download(lines, abi, python, folder)]
        except dependencies.UnavailableError as error:
            hint = "Name a folder that has its wheel, such as Pyodide's own distribution, in `PIP_FIND_LINKS`."
            self.findings.append(new_finding("cannot-run", self.request.wheel.name.distribution, str(error), hint))
            return None

    def _load(self, session: Session, needed: list[Step], own: Step, targets: Targets, imports: bool, abi: str) -> None:
        """Install the wheel and import its modules. After each failure, the rest are tried in a fresh runtime."""
        libraries = {places.in_site_path(node.place): node.location for node in targets.libraries}
        pending = [Step("import", module) for module in (*targets.packages, *targets.extensions) if imports]
        while True:
            steps = [*needed, own, *pending]
            outcome = session.run(steps)
            if not outcome.versions:
                raise problem("interpreter", self.runtime, f"did not start: {outcome.error}", "Use Node 20 or later.")
            self.versions |= outcome.versions
            passed = steps[: outcome.done]
            if own.action == "install" and own in passed:
                loaded = [*libraries.values(), *(() if imports else targets.extensions)]
                self.exercised += [name for name in loaded if name not in self.exercised]
            self.exercised += [libraries.get(step.subject, step.subject) for step in passed[len(needed) + 1 :]]
            if outcome.done == len(steps):
                return
            failed = steps[outcome.done]
            self.findings.append(_failure(failed, outcome.error))
            pending = steps[max(outcome.done, len(needed)) + 1 :]
            if failed == own and own.action == "install" and abi in ABIS and ABIS[abi].follows_run_paths:
                # The installer stops at the first library that fails. Unpacked, each can be tried by itself.
                own = own._replace(action="unpack")
                pending = [step for step in pending if step.subject in targets.extensions]
                pending += [Step("load", path) for path in libraries]
            elif failed.action in ("install", "unpack"):
                return
            if not pending:
                return

    def _test(self, session: Session, steps: Sequence[Step], command: str, targets: Targets) -> bool:
        """Run the test command, and return whether it is known to have used the wheel."""
        process, modules = session.test(steps, command, self.request.project)
        if process.status != 0:
            cause = f"{process.describe_exit()}:\n{process.tail(3 * _LOG_LINES)}"
            self.findings.append(new_finding("tests", command, cause, "Run it by hand in Pyodide."))
        elif modules is None:
            cause = "passed, but did not start Pyodide, so what it tested is unknown"
            hint = Hint("Start the tests with `python` or `pytest`, and add ", Option("--test-requires", "pytest"), ".")
            self.findings.append(new_finding("tests", command, cause, hint, severity="warning"))
            return False
        elif targets.top_names.isdisjoint(module.partition(".")[0] for module in modules):
            cause = "passed without importing anything of the installed wheel, so the wheel counts as untested"
            self.findings.append(new_finding("idle-tests", command, cause, "Give a command that uses the wheel."))
            return False
        return True

    def _not_examined(self, targets: Targets) -> tuple[Unexamined, ...]:
        left_out = {
            abbreviate(targets.skipped): "`--skip` leaves it out",
            abbreviate([entry.subject for entry in targets.entry_points]): "entry points are not tried in Pyodide",
            abbreviate(self.request.neighbours): "`--with` is not tried in Pyodide",
            "a browser": "it ran under Node",
        }
        return tuple(Unexamined(what, why) for what, why in left_out.items() if what)


def _unsettled(finding: Finding) -> Finding:
    """Drop the advice to run `verify` from a finding of `check`'s, since only a call would settle it."""
    return replace(finding, hint="Give a `--test` that calls it.") if "truewheel verify" in finding.hint else finding


def _failure(step: Step, error: str) -> Finding:
    said = "\n".join(error.strip().splitlines()[-_LOG_LINES:])
    hint = "`truewheel check` tells which library or symbol is at fault."
    if step.action in ("install", "unpack"):
        return new_finding("install", os.path.basename(step.subject), f"could not be installed:\n{said}", hint)
    return new_finding("load-failure", step.subject, f"{step.action}ing it failed:\n{said}", hint)
