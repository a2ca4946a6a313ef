"""Imports and loads everything in an installed wheel, each in a process of its own, and weighs the outcome."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from truewheel.analysis.python_tags import misnamed_extensions
from truewheel.analysis.survey import Survey
from truewheel.commands.verify import clean_env
from truewheel.commands.verify.clean_env import CleanEnv, ProbeResult, Report
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.origins import Origins
from truewheel.commands.verify.targets import find_targets
from truewheel.config import Settings
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import LIB_PATH, Hint, Option
from truewheel.graph import Link, Node
from truewheel.platforms.auditing import loaded_with
from truewheel.platforms.choose import platform_of
from truewheel.results import Progress, Verification
from truewheel.util.limits import MIB
from truewheel.util.parallel import run_in_order
from truewheel.util.text import abbreviate
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel

_TEST_LOG_LINES = 40
_PYTHON_MISTAKES = ("SyntaxError", "IndentationError", "TabError", "ModuleNotFoundError", "NameError")


class _Attempt(NamedTuple):
    subject: str  # A module's name, or a library's path in the wheel.
    step: str
    node: Node | None


def _library_stem(path: str) -> str:
    """A process shows the file that a link leads to: libfoo.so.1.2, for libfoo.so.1."""
    return re.split(r"[/\\]", path)[-1].partition(".")[0].lower()


class Verifier:
    def __init__(
        self, env: CleanEnv, interpreter: Interpreter, wheel: Wheel, survey: Survey | None, settings: Settings
    ) -> None:
        self._env = env
        self._interpreter = interpreter
        self._survey = survey
        self._wheel = wheel
        self._settings = settings
        self._python = interpreter.machine.python_in(env.environment)
        self._site = interpreter.machine.site_in(env.environment)
        self._links = survey.graph.links if survey else {}
        self._targets = find_targets(wheel, self._links, settings.skip)
        self._reports: list[Report] = []
        self._passed: list[str] = []
        # Such an extension is not in the graph, so nothing below would try it.
        self.findings = [finding for finding in (survey.findings if survey else ()) if finding.code == "wrong-arch"]
        self.absent_externals: list[str] = []
        self._is_test_unproven = False

    @property
    def has_failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def load_everything(self, progress: Progress | None) -> None:
        modules = {**dict.fromkeys(self._targets.packages), **self._targets.extensions}
        imports = [_Attempt(module, f"import:{module}", node) for module, node in modules.items()]
        loads = [
            _Attempt(node.location, f"load:{self._installed(node.place)}", node) for node in self._targets.libraries
        ]
        attempts = [*imports, *loads]
        failures, importers = {}, {}
        for done, (attempt, probed) in enumerate(zip(attempts, self._probe([[a.step] for a in attempts]), strict=True)):
            if progress:
                progress("Loading", done + 1, len(attempts))
            if failure := probed.failure or self._stand_in(attempt, probed):
                failures[attempt] = failure
                importers[attempt] = [name for report in probed.reports for name in report.get("importers", ())]
            else:
                self._passed.append(attempt.subject)

        # Plugins, and extensions of torch, count on what their package has loaded.
        again = [attempt for attempt in loads if attempt in failures and imports]
        first = [f"?{attempt.step}" for attempt in imports if attempt not in failures]
        for attempt, probed in zip(again, self._probe([[*first, attempt.step] for attempt in again]), strict=True):
            if not probed.failure:
                del failures[attempt]
                self._passed.append(attempt.subject)
                self.findings.append(
                    new_finding("load-order", attempt.subject, "loads only after its package was imported")
                )
        for attempt in [a for a in imports if a in failures and self._is_imported_otherwise(a, importers[a])]:
            del failures[attempt]
            cause = "cannot be imported first and by this name, but its package has its own way"
            self.findings.append(new_finding("load-order", attempt.subject, cause))
        self._find_absent_externals()
        self.findings += [self._failure(attempt, cause) for attempt, cause in failures.items()]
        self.findings += self._incomplete_programs()
        self.findings += misnamed_extensions(self._survey.graph) if self._survey else ()
        if skipped := self._targets.skipped:
            self.findings.append(new_finding("skipped", abbreviate(skipped), "was not loaded, as --skip says"))

    def run_tests(self, command: str, project: Path) -> None:
        probed = clean_env.run_tests(self._env, self._interpreter, command, project)
        self._reports += probed.reports
        if probed.finished.status != 0:
            cause = f"{probed.finished.ending()}:\n{probed.finished.tail(_TEST_LOG_LINES)}"
            self.findings.append(new_finding("tests", command, cause, "Run it by hand against the installed wheel."))
        elif not probed.reports and not self._starts_own_program(command):
            self._is_test_unproven = True
            cause = "passed, but no Python of the new environment reported, so what it tested is unknown"
            hint = "Start the tests with `python -m ...`, and name their runner in --test-requires."
            self.findings.append(new_finding("tests", command, cause, hint, severity="warning"))

    def conclude(self, is_tested: bool) -> Verification:
        machine = self._interpreter.machine
        platform = self._survey.platform if self._survey else platform_of(machine, self._wheel)
        sources = (self._wheel.place_of(name) for name in self._wheel.archive.members if name.endswith(".py"))
        own: dict[Path, Sequence[Link]] = dict.fromkeys(map(self._installed, sources), ())
        own |= {self._installed(node.place).resolve(): links for node, links in self._links.items()}
        reports = list(self._reports)
        baseline = next(self._probe([[]])).reports[0]
        loaded, objections = Origins(platform, machine, self._env.environment, own, self._settings.external).judge(
            reports, baseline
        )
        self.findings += [*objections, *self._foreign_modules()]
        is_unproven = self.absent_externals or self._is_test_unproven
        for name in self.absent_externals:
            hint = Hint("Verify on a machine that has it. If this one does, name its folder with ", LIB_PATH, ".")
            self.findings.append(new_finding("absent-external", name, "is external, and cannot be loaded here", hint))
        return Verification(
            python=self._env.base_python,
            description=str(self._interpreter),
            status="failed" if self.has_failed else "not verified" if is_unproven else "verified",
            exercised=tuple(self._passed),
            loaded=tuple(loaded),
            tested=is_tested and not self._is_test_unproven,
            findings=tuple(self.findings),
        )

    def _probe(self, step_lists: Sequence[Sequence[str]]) -> Iterator[ProbeResult]:
        jobs = ((MIB, partial(self._env.probe, self._python, steps)) for steps in step_lists)
        for probed in run_in_order(jobs, self._settings.jobs):
            self._reports += probed.reports
            yield probed

    def _starts_own_program(self, command: str) -> bool:
        """A native program of the wheel's reports nothing, but is what was to be tested."""
        scripts = (self._installed(n.place) for n in self._links if n.is_program and places.is_script(n.place))
        return any(command.split()[:1] in ([script.name], [script.stem]) for script in scripts)

    def _installed(self, place: str) -> Path:
        if places.in_site(place):
            return self._site / places.in_site_path(place)
        # With a runner the wheel is installed by --target, which puts the other folders below that one.
        return (self._site if self._env.runner else self._env.environment) / place.removeprefix(f"{places.ROOT}/")

    def _stand_in(self, attempt: _Attempt, probed: ProbeResult) -> str | None:
        """An extension that this Python passes over can hide behind a source file of the same name."""
        file = probed.reports[0]["modules"].get(attempt.subject, "") if attempt.node else ""
        return (
            f"gives {os.path.basename(file)}, not the extension {attempt.node.name}"
            if attempt.node and file.endswith(".py")
            else None
        )

    def _is_imported_otherwise(self, attempt: _Attempt, importers: Sequence[str]) -> bool:
        if not attempt.node:
            return False
        # Its init function may import a module that imports it back, which works if that one comes first.
        orders = [[f"import:{name}", attempt.step] for name in importers if name not in ("", attempt.subject)]
        if any(not probed.failure and not self._stand_in(attempt, probed) for probed in self._probe(orders)):
            return True
        held = (file for report in self._reports if "error" not in report for file in report.get("held", ()) if file)
        return os.path.realpath(self._installed(attempt.node.place)) in map(self._interpreter.machine.host_path, held)

    def _find_absent_externals(self) -> None:
        links = self._survey.graph.all_links("external") if self._survey else ()
        wanted = {
            link.need.name if link.need.name[:1] == "/" else os.path.basename(link.need.name) for _, link in links
        }
        # The wheel may have its own way to one, which a bare name does not take.
        seen = {_library_stem(path) for report in self._reports for path in report["libraries"]}
        names = sorted(name for name in wanted if _library_stem(name) not in seen)
        outcomes = zip(names, self._probe([[f"load:{name}"] for name in names]), strict=True)
        self.absent_externals = [name for name, probed in outcomes if probed.failure]

    def _is_excused(self, attempt: _Attempt, cause: str) -> bool:
        """Whether an absent external explains a failure. A package may import any of the wheel's binaries."""
        absent = set(map(os.path.basename, self.absent_externals))
        if not self._survey or not absent:
            return False
        if not attempt.node or attempt.step.startswith("import:"):
            # Any error may be a wrapper's way to say so, except those that are about its own Python code.
            return cause.startswith("fails:") and not cause.startswith(
                tuple(f"fails: {name}" for name in _PYTHON_MISTAKES)
            )
        links = loaded_with(self._survey.graph, attempt.node, self._interpreter.machine.arch)
        return any(os.path.basename(link.need.name) in absent for _, link in links)

    def _failure(self, attempt: _Attempt, cause: str) -> Finding:
        action = "importing" if attempt.step.startswith("import:") else "loading"
        if self._is_excused(attempt, cause):
            return new_finding(
                "load-failure",
                attempt.subject,
                f"{action} it {cause}",
                "An absent external may be why.",
                severity="warning",
            )
        hint = Hint(
            "Run `truewheel check`, and see that every dependency is declared. If this is optional, leave it out with ",
            Option("--skip", attempt.subject),
            ".",
        )
        return new_finding("load-failure", attempt.subject, f"{action} it {cause}", hint)

    def _incomplete_programs(self) -> Iterator[Finding]:
        """Programs are not run, since nobody knows what they would do."""
        for node, link in self._survey.graph.all_links("missing", "wheel") if self._survey else ():
            if node.is_program and (link.kind == "missing" or not link.reachable):
                cause = f"is a program that needs {link.need.name}, and will not find it in the wheel"
                yield new_finding("outside-library", node.location, cause, "Run `truewheel repair` to bundle it.")

    def _foreign_modules(self) -> Iterator[Finding]:
        own = {*self._targets.packages, *self._targets.extensions}
        paths = {
            (module, self._interpreter.machine.host_path(file))
            for report in self._reports
            for module, file in report["modules"].items()
            if module in own
        }
        for module, path in sorted(paths):
            if not Path(path).is_relative_to(self._env.environment):
                hint = "Keep the source tree off sys.path: use a src layout, or pytest's --import-mode=importlib."
                yield new_finding("outside-module", module, f"was imported from {path}, not from the wheel", hint)
