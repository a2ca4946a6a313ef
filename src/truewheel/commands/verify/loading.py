"""Imports every package and extension, loads every library and entry point, and finds out why any fails."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from truewheel.commands.verify import absent, failures
from truewheel.commands.verify.attempts import Attempt, parents
from truewheel.commands.verify.clean_env import ProbeResult
from truewheel.commands.verify.extras import Extras
from truewheel.commands.verify.installation import Installation
from truewheel.commands.verify.outside import OutsideFiles
from truewheel.errors import new_finding
from truewheel.results import Progress, Unexamined
from truewheel.util.text import abbreviate


@dataclass
class Outcomes:
    """How the attempts went."""

    passed: dict[Attempt, ProbeResult] = field(default_factory=dict)  # Each in a process of its own.
    with_package: list[Attempt] = field(default_factory=list)  # Extensions that a package above them imports.
    failed: dict[Attempt, ProbeResult] = field(default_factory=dict)
    blocked: list[Attempt] = field(default_factory=list)  # A package above them cannot be imported.


def load_everything(installation: Installation, progress: Progress | None) -> list[Attempt]:
    """Try everything in the wheel, and record what fails. Return the imports that passed on their own, unaided."""
    targets = installation.targets
    imports = [Attempt("package", module, f"import:{module}", module) for module in targets.packages]
    imports = [attempt for attempt in imports if attempt.module not in targets.extensions]
    imports += [Attempt("extension", name, f"import:{name}", name, node) for name, node in targets.extensions.items()]
    loads = [
        Attempt("library", node.location, f"load:{installation.path_of(node.place)}", node=node)
        for node in targets.libraries
    ]
    loader = _Loader(installation, progress, len(imports) + len(loads) + len(targets.entry_points))
    loader.import_in_waves(imports)
    loader.load_libraries(loads)
    loader.load_entry_points(targets.entry_points)
    outcomes = loader.outcomes

    missing = absent.absent_libraries(installation, outcomes.failed.values())
    installation.findings += [
        failures.explain(installation, attempt, probed, outcomes.passed, missing)
        for attempt, probed in outcomes.failed.items()
    ]
    installation.findings += absent.findings(installation, missing)
    installation.findings += failures.changed_state(outcomes.passed)
    worked = {*outcomes.passed, *outcomes.with_package}
    installation.exercised += [attempt.subject for attempt in [*imports, *loads] if attempt in worked]
    installation.exercised += [attempt.subject for attempt in targets.entry_points if attempt in worked]
    if exited := [a.subject for a, probed in outcomes.passed.items() if failures.exits_on_import(a, probed)]:
        installation.not_examined.append(Unexamined(abbreviate(exited), "its module exits as it is imported"))
    if outcomes.blocked:
        subjects = abbreviate([attempt.subject for attempt in outcomes.blocked])
        installation.not_examined.append(Unexamined(subjects, "a package above it cannot be imported"))
    return [attempt for attempt in imports if attempt in outcomes.passed and attempt not in loader.aided]


class _Loader:
    """Runs the attempts, and gives each one that fails the second chances that a real use would."""

    def __init__(self, installation: Installation, progress: Progress | None, total: int) -> None:
        self._installation = installation
        self._progress = progress
        self._total = total
        self._extras = Extras(installation)
        self._outside = OutsideFiles(installation)
        self._imported_with: dict[str, set[str]] = {}  # A package → the extensions that importing it imports.
        self._broken: set[str] = set()  # Packages that cannot be imported.
        self.aided: set[Attempt] = set()  # Those that passed only with an extra, or after another import.
        self.outcomes = Outcomes()

    def import_in_waves(self, attempts: Sequence[Attempt]) -> None:
        """Import packages before what is in them, since an extension that its package imports needs no process."""
        waiting = list(attempts)
        while waiting:
            wave = waiting if len(waiting) <= self._installation.settings.jobs else self._next_wave(waiting)
            results = self._installation.probe_each([[attempt.step] for attempt in wave])
            for attempt, probed in zip(wave, results, strict=True):
                if not self._is_decided(attempt):
                    self._settle(attempt, probed)
                self._imported_with.setdefault(self._unexplored(attempt), set())
            tried = set(wave)
            waiting = [attempt for attempt in waiting if attempt not in tried and not self._is_decided(attempt)]

    def load_libraries(self, attempts: Sequence[Attempt]) -> None:
        """Load each library alone, or else after the imports: a plugin counts on what its package has loaded."""
        imports = [f"?{attempt.step}" for attempt in self.outcomes.passed]
        failed = {}
        for attempt, probed in zip(attempts, self._installation.probe_each([[a.step] for a in attempts]), strict=True):
            if probed.failure:
                failed[attempt] = probed
            else:
                self._settle(attempt, probed)
        retries = self._installation.probe_each([[*imports, attempt.step] for attempt in failed] if imports else [])
        for attempt, probed in failed.items():
            if (retried := next(retries, probed)).failure:
                self._settle(attempt, probed)
            else:
                self._settle(attempt, retried)
                cause = "loads only after its package was imported"
                self._installation.findings.append(new_finding("load-order", attempt.subject, cause))

    def load_entry_points(self, attempts: Sequence[Attempt]) -> None:
        """Look up each entry point's object, without calling it. Those of one module share a process if all is well."""
        by_module: dict[str, list[Attempt]] = {}
        for attempt in attempts:
            if not self._is_decided(attempt):
                by_module.setdefault(attempt.module, []).append(attempt)
        results = self._installation.probe_each([[attempt.step for attempt in group] for group in by_module.values()])
        for group, shared in zip(by_module.values(), results, strict=True):
            for attempt in group:
                is_shared = len(group) == 1 or not shared.failure
                if not self._is_decided(attempt):
                    self._settle(attempt, shared if is_shared else self._installation.probe([attempt.step]))

    def _next_wave(self, waiting: Sequence[Attempt]) -> list[Attempt]:
        """Choose one attempt for each package whose imports are not known yet, and all that wait for none."""
        return list({self._unexplored(attempt) or attempt: attempt for attempt in reversed(waiting)}.values())[::-1]

    def _unexplored(self, attempt: Attempt) -> str:
        """Return the outermost package on the way to a module that has not been imported yet, if there is one."""
        packages = [*parents(attempt.module), *([attempt.module] if attempt.kind == "package" else [])]
        return next((package for package in packages if package not in self._imported_with), "")

    def _is_decided(self, attempt: Attempt) -> bool:
        """Record the outcome of an attempt if that of a package above it decides it, and tell whether it does."""
        above = parents(attempt.module)
        if self._broken.intersection([*above, attempt.module]):
            self.outcomes.blocked.append(attempt)
            return True
        if attempt.kind == "extension" and any(attempt.module in self._imported_with.get(name, ()) for name in above):
            self.outcomes.with_package.append(attempt)
            return True
        return False

    def _settle(self, attempt: Attempt, probed: ProbeResult) -> None:
        """Record the outcome of an attempt, after its second chances."""
        installation, outcomes = self._installation, self.outcomes
        result: ProbeResult | None = probed
        if failures.cause(attempt, probed):
            result = self._second_chances(attempt, probed)
        if result:
            installation.reports += result.reports
            self._imported_with |= {name: set(found) for name, found in result.report.extensions_after.items()}
            (outcomes.failed if failures.cause(attempt, result) else outcomes.passed)[attempt] = result
        if attempt not in outcomes.passed and attempt not in outcomes.with_package:
            self._mark_broken(attempt, probed)
        if self._progress:
            done = sum(map(len, (outcomes.passed, outcomes.with_package, outcomes.failed, outcomes.blocked)))
            self._progress("Loading", done, self._total)

    def _mark_broken(self, attempt: Attempt, probed: ProbeResult) -> None:
        if attempt.kind == "package":
            self._broken.add(attempt.module)
        elif probed.report.raised:
            # Only the outermost is known to be at fault.
            reached = probed.report.extensions_after
            self._broken.update([name for name in parents(attempt.module) if name not in reached][:1])

    def _second_chances(self, attempt: Attempt, probed: ProbeResult) -> ProbeResult | None:
        """Return the result to go by for an attempt that failed, or None if it has been dealt with."""
        if attempt.kind == "extension" and self._is_imported_otherwise(attempt, probed):
            cause = "cannot be imported on its own, but loads when another module imports it"
            self._installation.findings.append(new_finding("load-order", attempt.subject, cause))
            self.outcomes.with_package.append(attempt)
            return None
        if self._extras.may_help(attempt, probed):
            self.aided.add(attempt)
            return self._extras.retry(attempt, probed)
        return self._outside.retry(attempt, probed)

    def _is_imported_otherwise(self, attempt: Attempt, probed: ProbeResult) -> bool:
        """Tell whether an extension that failed on its own works in the way that its package imports it."""
        assert attempt.node
        installation = self._installation
        # Its init function may import a module that imports it back, which works if that one comes first.
        importers = probed.report.raised.importers if probed.report.raised else ()
        first = [name for name in importers if name not in ("", attempt.module, *parents(attempt.module))]
        for retried in installation.probe_each([[f"import:{name}", attempt.step] for name in first]):
            if not failures.cause(attempt, retried):
                installation.reports += retried.reports
                return True
        # Or the package imported it, and keeps it only as an attribute.
        files = (file for passed in self.outcomes.passed.values() for file in passed.report.attribute_modules)
        own = os.path.realpath(installation.path_of(attempt.node.place))
        return own in map(installation.interpreter.machine.host_path, files)
