"""Downloads the wheels that a Pyodide wheel needs, from the installer's index. The runtime itself fetches nothing."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from truewheel.platforms.pyodide.abis import standard_tag
from truewheel.platforms.pyodide.platform import Pyodide
from truewheel.util import processes, venvs
from truewheel.wheel.headers import metadata_values
from truewheel.wheel.wheelfile import Wheel, open_wheel


class UnavailableError(Exception):
    """A requirement cannot be had for this ABI. The text says which, and why."""


def requirements_of(wheel: Wheel) -> list[str]:
    """Return the lines of Requires-Dist."""
    return list(metadata_values(wheel.metadata_text(), "Requires-Dist"))


def download(lines: Sequence[str], abi: str, python: str, folder: Path) -> list[Path]:
    """Download all that `lines` need under Pyodide, and return the wheels, each after its own dependencies.

    pip would judge markers by this machine, so it is asked for one level at a time.
    """
    markers = {**Pyodide.markers, "platform_machine": "wasm32", "python_version": python}
    markers["python_full_version"] = f"{python}.0"
    command = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "--only-binary=:all:",
        f"--python-version={python}",
    ]
    command += [f"--platform={standard_tag(abi)}", f"--platform=pyodide_{abi}_wasm32"]
    variables = venvs.without_installer_overrides(processes.child_environment())
    wheels: dict[str, Path] = {}
    seen: set[tuple[str, frozenset[str]]] = set()
    pending = _applicable(lines, markers, ())
    for number, requirement in enumerate(pending):
        if (key := (requirement.name.lower(), frozenset(requirement.extras))) in seen:
            continue
        seen.add(key)
        own = folder / str(number)
        own.mkdir(parents=True)
        requirement.marker = None
        process = processes.run([*command, f"--dest={own}", "--", str(requirement)], env=variables, cwd=own)
        if process.status != 0 or not (path := next(own.glob("*.whl"), None)):
            raise UnavailableError(
                f"needs {requirement.name}, and pip gets no wheel of it for {abi}: {process.tail(1)}"
            )
        with open_wheel(path) as wheel:
            wheels.setdefault(wheel.name.distribution, path)
            pending += _applicable(requirements_of(wheel), markers, requirement.extras)
    return list(reversed(wheels.values()))


def _applicable(lines: Iterable[str], markers: Mapping[str, str], extras: Iterable[str]) -> list[Requirement]:
    try:
        requirements = list(map(Requirement, lines))
    except InvalidRequirement:
        raise UnavailableError("has a requirement that is not valid") from None
    environments = [{**markers, "extra": extra} for extra in ("", *extras)]
    return [one for one in requirements if not one.marker or any(map(one.marker.evaluate, environments))]
