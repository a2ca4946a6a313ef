"""Imports and loads everything in an installed wheel, each in a process of its own, and weighs the outcome."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from truewheel.analysis.python_tags import misnamed_extensions
from truewheel.analysis.survey import Survey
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
    """One module to import, or one library to load."""

    subject: str  # A module's name, or a library's path in the wheel.
    step: str  # For the probe.
    node: Node | None  # None for Python code.


def _library_stem(path: str) -> str:
    """Return a library's name up to its first dot, since a process shows libfoo.so.1.2 for the symlink libfoo.so.1."""
    return re.split(r"[/\\]", path)[-1].partition(".")[0].lower()


class Verifier:
    """Exercises one installed wheel under one interpreter, and collects the findings.

    Call `load_everything`, then `run_tests` if there are tests, then `conclude`.
    """

    def __init__(
        self, clean_env: CleanEnv, interpreter: Interpreter, wheel: Wheel, survey: Survey | None, settings: Settings
    ) -> None:
        self._clean_env = clean_env
        self._interpreter = interpreter
        self._survey = survey
        self._wheel = wheel
        self._settings = settings
        self._python = interpreter.machine.python_in(clean_env.venv)
        self._site = interpreter.machine.site_in(clean_env.venv)
        self._links = survey.graph.links if survey else {}
        self._targets = find_targets(wheel, self._links, settings.skip)
        self._reports: list[Report] = []
        self._passed: list[str] = []
        self.findings: list[Finding] = []
        if survey:
            # An extension for another architecture is not in the graph, so nothing below would try it.
            self.findings += [finding for finding in survey.findings if finding.code == "wrong-arch"]
        self.absent_externals: list[str] = []
        self._is_test_unproven = False

    @property
    def has_failed(self) -> bool:
        """Tell whether any finding so far is an error."""
        return any(finding.severity == "error" for finding in self.findings)

    def load_everything(self, progress: Progress | None) -> None:
        """Import every package and extension, load every library, and record what fails."""
        modules = {**dict.fromkeys(self._targets.packages), **self._targets.extensions}
        imports = [_Attempt(module, f"import:{module}", node) for module, node in modules.items()]
        loads = [
            _Attempt(node.location, f"load:{self._installed(node.place)}", node) for node in self._targets.libraries
        ]
        attempts = [*imports, *loads]
        failures: dict[_Attempt, str] = {}
        importers: dict[_Attempt, list[str]] = {}
        results = self._probe([[attempt.step] for attempt in attempts])
        for done, (attempt, probed) in enumerate(zip(attempts, results, strict=True), start=1):
            if progress:
                progress("Loading", done, len(attempts))
            if failure := probed.failure or self._shadowed_extension(attempt, probed):
                failures[attempt] = failure
                importers[attempt] = [name for report in probed.reports for name in report.get("importers", ())]
            else:
                self._passed.append(attempt.subject)

        if imports:
            self._retry_after_imports(loads, imports, failures)
        for attempt in imports:
            if attempt in failures and self._is_imported_otherwise(attempt, importers[attempt]):
                del failures[attempt]
                cause = "cannot be imported on its own, but loads when another module imports it"
                self.findings.append(new_finding("load-order", attempt.subject, cause))
        self._find_absent_externals()
        self.findings += [self._failure(attempt, cause) for attempt, cause in failures.items()]
        self.findings += self._incomplete_programs()
        if self._survey:
            self.findings += misnamed_extensions(self._survey.graph)
        if skipped := self._targets.skipped:
            self.findings.append(new_finding("skipped", abbreviate(skipped), "was not loaded, as `--skip` asks"))

    def run_tests(self, command: str, project: Path) -> None:
        """Run the user's test command, and record if it fails or proves nothing."""
        probed = self._clean_env.run_tests(self._interpreter, command, project)
        self._reports += probed.reports
        if probed.process.status != 0:
            cause = f"{probed.process.describe_exit()}:\n{probed.process.tail(_TEST_LOG_LINES)}"
            self.findings.append(new_finding("tests", command, cause, "Run it by hand against the installed wheel."))
        elif not probed.reports and not self._starts_own_program(command):
            self._is_test_unproven = True
            cause = "passed, but was not seen to run the new environment's Python, so what it tested is unknown"
            test_requires = Option("--test-requires", placeholder="REQ")
            hint = Hint("Start the tests with `python -m ...`, and install their runner with ", test_requires, ".")
            self.findings.append(new_finding("tests", command, cause, hint, severity="warning"))

    def conclude(self, is_tested: bool) -> Verification:
        """Judge where everything that was loaded came from, and return the result."""
        machine = self._interpreter.machine
        platform = self._survey.platform if self._survey else platform_of(machine, self._wheel)
        sources = (self._wheel.place_of(name) for name in self._wheel.archive.members if name.endswith(".py"))
        own: dict[Path, Sequence[Link]] = dict.fromkeys(map(self._installed, sources), ())
        own |= {self._installed(node.place).resolve(): links for node, links in self._links.items()}
        reports = list(self._reports)  # Taken now, since the baseline's probe adds its own.
        baseline = next(self._probe([[]])).reports[0]
        origins = Origins(platform, machine, self._clean_env.venv, own, self._settings.external)
        loaded, outside_libraries = origins.judge(reports, baseline)
        self.findings += [*outside_libraries, *self._outside_modules(origins)]
        for name in self.absent_externals:
            hint = Hint("Verify on a machine that has it. If this one does, name its folder with ", LIB_PATH, ".")
            self.findings.append(new_finding("absent-external", name, "is external, and cannot be loaded here", hint))
        return Verification(
            python=self._clean_env.base_python,
            description=str(self._interpreter),
            status=self._status(),
            exercised=tuple(self._passed),
            loaded=tuple(loaded),
            tested=is_tested and not self._is_test_unproven,
            findings=tuple(self.findings),
        )

    def _status(self) -> Literal["verified", "failed", "not verified"]:
        if self.has_failed:
            return "failed"
        if self.absent_externals or self._is_test_unproven:
            return "not verified"
        return "verified"

    def _retry_after_imports(
        self, loads: Sequence[_Attempt], imports: Sequence[_Attempt], failures: dict[_Attempt, str]
    ) -> None:
        """Load each failed library again after the imports, and remove it from `failures` if that works.

        Plugins, and extensions of torch, count on what their package has loaded.
        """
        retries = [attempt for attempt in loads if attempt in failures]
        import_steps = [f"?{attempt.step}" for attempt in imports if attempt not in failures]
        results = self._probe([[*import_steps, attempt.step] for attempt in retries])
        for attempt, probed in zip(retries, results, strict=True):
            if not probed.failure:
                del failures[attempt]
                self._passed.append(attempt.subject)
                cause = "loads only after its package was imported"
                self.findings.append(new_finding("load-order", attempt.subject, cause))

    def _probe(self, step_lists: Sequence[Sequence[str]]) -> Iterator[ProbeResult]:
        """Run each list of steps in a process of its own, keep the reports, and yield the results in order."""
        jobs = ((MIB, partial(self._clean_env.probe, self._python, steps)) for steps in step_lists)
        for probed in run_in_order(jobs, self._settings.jobs):
            self._reports += probed.reports
            yield probed

    def _starts_own_program(self, command: str) -> bool:
        """Tell whether `command` starts a native program of the wheel's, which reports nothing but is a real test."""
        scripts = (
            self._installed(node.place) for node in self._links if node.is_program and places.is_script(node.place)
        )
        return any(command.split()[:1] in ([script.name], [script.stem]) for script in scripts)

    def _installed(self, place: str) -> Path:
        """Return the path at which a place was installed."""
        if places.in_site(place):
            return self._site / places.in_site_path(place)
        # With a runner the wheel is installed by --target, which puts the other folders below that one.
        root = self._site if self._clean_env.runner else self._clean_env.venv
        return root / place.removeprefix(f"{places.ROOT}/")

    def _shadowed_extension(self, attempt: _Attempt, probed: ProbeResult) -> str | None:
        """Describe the failure if Python passed over an extension, and imported a source file of the same name."""
        if not attempt.node:
            return None
        file = probed.reports[0]["modules"].get(attempt.subject, "")
        if file.endswith(".py"):
            return f"gives {os.path.basename(file)}, not the extension {attempt.node.name}"
        return None

    def _is_imported_otherwise(self, attempt: _Attempt, importers: Sequence[str]) -> bool:
        """Tell whether an extension that failed on its own works in the way that its package imports it."""
        if not attempt.node:
            return False
        # Its init function may import a module that imports it back, which works if that one comes first.
        orders = [[f"import:{name}", attempt.step] for name in importers if name not in ("", attempt.subject)]
        if any(not probed.failure and not self._shadowed_extension(attempt, probed) for probed in self._probe(orders)):
            return True
        # Or the package imported it, and keeps it only as an attribute.
        successes = (report for report in self._reports if "error" not in report)
        files = (file for report in successes for file in report.get("attribute_modules", ()) if file)
        return os.path.realpath(self._installed(attempt.node.place)) in map(self._interpreter.machine.host_path, files)

    def _find_absent_externals(self) -> None:
        """Record in `absent_externals` the external libraries that this machine cannot load."""
        if not self._survey:
            return
        needs = {link.need.name for _, link in self._survey.graph.all_links("external")}
        wanted = {name if name.startswith("/") else os.path.basename(name) for name in needs}
        # One that was loaded is here, even if only the wheel knows how to find it and its bare name would fail.
        seen = {_library_stem(path) for report in self._reports for path in report["libraries"]}
        names = sorted(name for name in wanted if _library_stem(name) not in seen)
        outcomes = zip(names, self._probe([[f"load:{name}"] for name in names]), strict=True)
        self.absent_externals = [name for name, probed in outcomes if probed.failure]

    def _is_excused(self, attempt: _Attempt, cause: str) -> bool:
        """Tell whether an absent external may explain a failure. A package may import any of the wheel's binaries."""
        absent = set(map(os.path.basename, self.absent_externals))
        if not self._survey or not absent:
            return False
        if not attempt.node or attempt.step.startswith("import:"):
            # Any error may be a wrapper's way to say that a library is absent, except one about its own Python code.
            mistakes = tuple(f"fails: {name}" for name in _PYTHON_MISTAKES)
            return cause.startswith("fails:") and not cause.startswith(mistakes)
        links = loaded_with(self._survey.graph, attempt.node, self._interpreter.machine.arch)
        return any(os.path.basename(link.need.name) in absent for _, link in links)

    def _failure(self, attempt: _Attempt, cause: str) -> Finding:
        action = "importing" if attempt.step.startswith("import:") else "loading"
        message = f"{action} it {cause}\nunder {self._clean_env.base_python} ({self._interpreter})"
        if self._is_excused(attempt, cause):
            hint = "An external library is absent here, which may be why. Verify on a machine that has it."
            return new_finding("load-failure", attempt.subject, message, hint, severity="warning")
        hint = Hint(
            "Run `truewheel check`, and see that every dependency is declared. If this is optional, leave it out with ",
            Option("--skip", attempt.subject),
            ".",
        )
        return new_finding("load-failure", attempt.subject, message, hint)

    def _incomplete_programs(self) -> Iterator[Finding]:
        """Report programs that lack a library. They are not run, since nobody knows what they would do."""
        if not self._survey:
            return
        for node, link in self._survey.graph.all_links("missing", "wheel"):
            if node.is_program and (link.kind == "missing" or not link.reachable):
                cause = f"is a program that needs {link.need.name}, and will not find it in the wheel"
                yield new_finding("outside-library", node.location, cause, "Run `truewheel repair` to bundle it.")

    def _outside_modules(self, origins: Origins) -> Iterator[Finding]:
        """Report the wheel's modules that were imported from outside the virtual environment."""
        own = {*self._targets.packages, *self._targets.extensions}
        paths = {
            (module, self._interpreter.machine.host_path(file))
            for report in self._reports
            for module, file in report["modules"].items()
            if module in own
        }
        standard = {path for report in self._reports for path in origins.standard_modules(report)}
        for module, path in sorted(paths):
            if Path(path).is_relative_to(self._clean_env.venv):
                continue
            if path in standard:
                cause = f"cannot be imported: the standard library's module of that name, {path}, shadows it"
                hint = "Rename it, or leave it out of the wheel if it was packaged by mistake."
            else:
                cause = f"was imported from {path}, not from the wheel"
                hint = "Keep the source tree off `sys.path`: use a src layout, or pytest's `--import-mode=importlib`."
            yield new_finding("outside-module", module, cause, hint)
