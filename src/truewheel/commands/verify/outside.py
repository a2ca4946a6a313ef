"""Finds out what of this machine an attempt wanted, when it fails in the seal and works without."""

import os
from dataclasses import replace

from truewheel.commands.verify import failures
from truewheel.commands.verify.attempts import Attempt
from truewheel.commands.verify.clean_env import ProbeResult
from truewheel.commands.verify.installation import Installation
from truewheel.commands.verify.seal import Contents, Seal
from truewheel.commands.verify.seal.contents import libraries
from truewheel.commands.verify.seal.wanted import find_wanted
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option

_MOST_SEARCHES = 3
_UNSEALED = Option("--unsealed")


class OutsideFiles:
    """Explains the failures that the seal causes."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._wanted: list[str] = []
        self._searches = 0

    def retry(self, attempt: Attempt, probed: ProbeResult) -> ProbeResult | None:
        """Return the result to go by for an attempt that failed, or None if an outside file is reported for it."""
        installation = self._installation
        seal = installation.clean_env.seal
        if not seal or probed.process.status is None:
            return probed
        unsealed = self._probe(attempt, None)
        if failures.cause(attempt, unsealed):
            return probed
        loaded, findings = installation.origins.judge(unsealed.reports)
        if any(finding.severity == "error" for finding in findings):
            installation.reports += unsealed.reports  # They are judged with the rest, which names the library.
            return None
        # What a dependency or an external takes from this machine is not the wheel's affair.
        theirs = {library.path for library in loaded if library.origin in ("dependency", "external")}
        paths = [path for path in unsealed.report.libraries if os.path.realpath(path) in theirs]
        if paths := [path for path in paths if not path.startswith(str(installation.clean_env.folder))]:
            seal = seal.widened(libraries(paths))
            retried = self._probe(attempt, seal)
            if not failures.cause(attempt, retried):
                installation.clean_env = replace(installation.clean_env, seal=seal)
                return retried
        has_external = any(library.origin == "external" for library in loaded)
        installation.findings.append(self._finding(attempt, probed, seal, has_external=has_external))
        return None

    def _probe(self, attempt: Attempt, seal: Seal | None) -> ProbeResult:
        return self._installation.probe([attempt.step], replace(self._installation.clean_env, seal=seal))

    def _finding(self, attempt: Attempt, probed: ProbeResult, seal: Seal, *, has_external: bool) -> Finding:
        def passes(candidate: Seal) -> bool:
            return not failures.cause(attempt, self._probe(attempt, candidate))

        wanted = next((path for path in self._wanted if passes(seal.widened(Contents(shown=[path])))), None)
        is_searched = not wanted and self._searches < _MOST_SEARCHES
        if is_searched:
            self._searches += 1
            raised = probed.report.raised
            if wanted := find_wanted(seal, passes, f"{probed.process.output} {raised.summary if raised else ''}"):
                self._wanted.append(wanted)
        failure = f"without that, {attempt.action} {failures.cause(attempt, probed)}"
        if not wanted and is_searched:
            cause = f"works only outside the seal, though no file of this machine explains why; {failure}"
            hint = Hint("It may have to make namespaces of its own. Verify it with ", _UNSEALED, ".")
            return new_finding("outside-file", attempt.subject, cause, hint, severity="warning")
        cause = f"wants {wanted or 'a file'} from this machine, and the wheel does not bring it; {failure}"
        if has_external:
            hint = Hint(
                "An external library is loaded too. If the file is that library's, verify with ", _UNSEALED, "."
            )
            return new_finding("outside-file", attempt.subject, cause, hint, severity="warning")
        return new_finding("outside-file", attempt.subject, cause, _hint(wanted or ""))


def _hint(wanted: str) -> str:
    if wanted.endswith(".so") and os.path.islink(wanted):
        return f"Only a development package has that name. Open `{_run_time_name(wanted)}`, or bundle the library."
    return Hint(
        "Ship it in the wheel, and find it from `__file__`. If every user's machine does have it, verify with ",
        _UNSEALED,
        ".",
    )


def _run_time_name(symlink: str) -> str:
    """Return libz.so.1 for libz.so, which leads to libz.so.1.3."""
    stem, so, version = os.path.basename(os.path.realpath(symlink)).partition(".so.")
    return stem + so + version.partition(".")[0]
