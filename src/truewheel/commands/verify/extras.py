"""Tries a module again with the optional dependencies that the wheel declares."""

import re
from contextlib import suppress
from functools import cached_property

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from truewheel.commands.verify import absent, failures, installing
from truewheel.commands.verify.attempts import Attempt
from truewheel.commands.verify.clean_env import ProbeResult
from truewheel.commands.verify.installation import Installation
from truewheel.errors import new_finding
from truewheel.util.versions import dotted
from truewheel.wheel.headers import metadata_values

_QUOTED = re.compile(r"""["']([\w.-]+)["']""")


class Extras:
    """Installs the extras' requirements as modules turn out to need them, in a folder that other attempts never see."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._folder = installation.clean_env.folder / "extras"
        self._tried: set[str] = set()
        self._unavailable: set[str] = set()

    def may_help(self, attempt: Attempt, probed: ProbeResult) -> bool:
        """Tell whether an attempt lacks another project's module, and is one that users can do without."""
        targets = self._installation.targets
        missing = _missing(probed)
        is_optional = attempt.kind != "package" or attempt.module not in targets.main_packages
        return bool(missing and missing not in targets.top_names and is_optional and self._requirements)

    def retry(self, attempt: Attempt, probed: ProbeResult) -> ProbeResult | None:
        """Return the result with the extras that help. Return None, with a note, if they cannot be installed."""
        installation, first = self._installation, _missing(probed)
        steps = [f"path:{self._folder}", attempt.step]
        if self._tried:
            probed = installation.probe(steps)
        while (missing := _missing(probed)) and (wanted := self._candidates(missing)):
            self._tried |= wanted
            process = installing.install(installation.clean_env, installation.interpreter, sorted(wanted), self._folder)
            if process.status != 0:
                self._unavailable |= wanted
            probed = installation.probe(steps)
        if not failures.cause(attempt, probed):
            cause = f"needs the module {first}, which only an extra installs; it was tried with that"
            installation.findings.append(new_finding("needs-extra", attempt.subject, cause))
        elif missing and self._alike(missing) & self._unavailable:
            cause = f"needs the module {missing}, from an extra that could not be installed here"
            installation.findings.append(new_finding("needs-extra", attempt.subject, cause))
            installation.not_examined.append(absent.needs_module(attempt, missing))
            return None
        return probed

    def _candidates(self, module: str) -> set[str]:
        """Return what to install next. A name only chooses what to try first, since all the extras may be large."""
        alike = self._alike(module)
        return (alike or set(self._requirements)) - self._tried

    def _alike(self, module: str) -> set[str]:
        name = canonicalize_name(module).strip("-")
        same = {line for line, project in self._requirements.items() if name == project}
        return same or {line for line, project in self._requirements.items() if name in project}

    @cached_property
    def _requirements(self) -> dict[str, str]:
        """Return each requirement that only an extra brings here, without its marker, and its project's name."""
        installation = self._installation
        version = installation.interpreter.version
        environment = {"python_version": dotted(version[:2]), "python_full_version": dotted(version)}
        environment |= installation.platform.markers
        found = {}
        for line in metadata_values(installation.wheel.metadata_text(), "Requires-Dist"):
            with suppress(ValueError, KeyError):  # `check` reports the line.
                requirement = Requirement(line)
                marker, requirement.marker = requirement.marker, None
                if not marker or marker.evaluate({**environment, "extra": ""}):
                    continue
                if any(marker.evaluate({**environment, "extra": word}) for word in _QUOTED.findall(str(marker))):
                    found[str(requirement)] = canonicalize_name(requirement.name)
        own = canonicalize_name(installation.wheel.name.distribution)
        return {line: project for line, project in found.items() if project != own}


def _missing(probed: ProbeResult) -> str:
    """Return the top-level name of the module that a probe could not find, if that is how it failed."""
    return probed.report.raised.missing_module.partition(".")[0] if probed.report.raised else ""
