"""Imports several things into one process, in both orders: the wheel's own modules, and other projects beside them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from truewheel.commands.verify import installing
from truewheel.commands.verify.attempts import Attempt
from truewheel.commands.verify.clean_env import ProbeResult
from truewheel.commands.verify.installation import Installation
from truewheel.errors import Finding, new_finding, usage_error
from truewheel.errors.hints import Hint, Option
from truewheel.results import Unexamined
from truewheel.wheel.wheelfile import parse_name

# Each keeps state that is meant to exist once in a process: a thread pool, or the tables that exceptions go by.
_RUNTIMES = {
    "OpenMP": re.compile(r"lib(g|i)?omp\d*(md)?[.-]|vcomp\d"),
    "BLAS": re.compile(r"(lib)?(\w*openblas|mkl_rt|blis|flexiblas)"),
    "C++": re.compile(r"libstdc\+\+[.-]|libc\+\+[.-]|msvcp\d+(-|\.dll)"),
}
_RUNTIME_HINTS = {
    "OpenMP": "Their thread pools compete, and some abort. Link the other project's copy with `--provided-by`.",
    "BLAS": "Their thread pools compete. Where that matters, limit them with threadpoolctl.",
    "C++": "Keep C++ objects and exceptions from passing between the two projects.",
}


def import_together(installation: Installation, imports: Sequence[Attempt]) -> None:
    """Import all that worked apart into one process, in both orders."""
    extensions = [attempt for attempt in imports if attempt.kind == "extension"]
    packages = [attempt for attempt in imports if attempt.kind == "package"]
    if not installation.targets.extensions or max(len(extensions), len(packages)) < 2:
        return
    steps = sorted(attempt.step for attempt in imports)
    for probed in installation.probe_each([steps, steps[::-1]]):
        if probed.failure:
            installation.findings.append(_conflict(probed))
            return


def _conflict(probed: ProbeResult) -> Finding:
    module = probed.report.step.removeprefix("import:")
    cause = f"works alone, but after the wheel's other modules, importing it {probed.failure}"
    if "static TLS" in cause:
        hint: str = "Compile without `-ftls-model=initial-exec`: a process has little room for such variables."
        return new_finding("load-conflict", module, cause, hint)
    hint = Hint(
        "If they are alternatives that are never used together, leave one out with ", Option("--skip", module), "."
    )
    has_crashed = not probed.report.is_complete and probed.process.status is not None
    return new_finding("load-conflict", module, cause, hint, severity="error" if has_crashed else "warning")


def neighbour_name(neighbour: str) -> str:
    """Return the name of the project that a value of `--with` stands for: a requirement, or a wheel's path."""
    if neighbour.endswith(".whl") and os.path.isfile(neighbour):
        return parse_name(Path(neighbour)).distribution
    try:
        return Requirement(neighbour).name
    except InvalidRequirement:
        hint = "Give a requirement such as `numpy>=2`, or the path of a wheel."
        raise usage_error("--with", f"{neighbour!r} is neither a requirement nor a wheel", hint) from None


def import_beside(installation: Installation, imports: Sequence[Attempt], neighbours: Sequence[str]) -> None:
    """Install each of `neighbours`, and import it before and after the wheel's `imports`."""
    paths = [os.path.abspath(name) if os.path.isfile(name) and name.endswith(".whl") else name for name in neighbours]
    # The wheel is named again so that the installer cannot replace it, nor its dependencies with unfit ones.
    requirements = [os.path.abspath(installation.wheel.archive.path), *paths]
    process = installing.install(installation.clean_env, installation.interpreter, requirements)
    if process.status != 0:
        installation.findings.append(installing.install_failure(", ".join(neighbours), process))
        return
    ours = [attempt.step for attempt in imports]
    for name in map(neighbour_name, neighbours):
        theirs = [f"import:{module}" for module in _top_modules(installation.site, name)]
        alone, first, last = installation.probe_each([theirs, [*theirs, *ours], [*ours, *theirs]])
        if alone.failure or not theirs:
            why = f"importing it {alone.failure}" if theirs else "it has nothing to import"
            installation.not_examined.append(Unexamined(f"imports beside {name}", why.partition("\n")[0]))
            hint = "Name a project that can be imported here. The two wheels may also install the same file."
            installation.findings.append(new_finding("neighbour", name, f"cannot be tried: {why}", hint))
            continue
        installation.beside.append(name)
        for probed, order in ((first, "before"), (last, "after")):
            if probed.failure:
                module = probed.report.step.removeprefix("import:")
                cause = f"when it comes {order} the wheel's modules, importing {module} {probed.failure}"
                hint = (
                    "Look for a library or a symbol that both bring. `truewheel repair` gives libraries unique names."
                )
                installation.findings.append(new_finding("neighbour", name, cause, hint))
        installation.findings += _duplicate_runtimes(installation, name, alone, first)


def _top_modules(site: Path, name: str) -> list[str]:
    """Return an installed project's package of the same name, or else all its public ones."""
    from importlib import metadata  # It is slow to import, and only `--with` needs it.

    files = [file for found in metadata.distributions(name=name, path=[str(site)]) for file in found.files or ()]
    code = [file for file in files if file.suffix in (".py", ".so", ".pyd")]
    packages = {".".join(file.parent.parts) for file in code if file.name == "__init__.py"}
    modules = {name for name in packages if name.rpartition(".")[0] not in packages and name.count(".") < 2}
    modules |= {file.name.partition(".")[0] for file in code if len(file.parts) == 1}
    public = sorted(module for module in modules if module.replace(".", "_").isidentifier() and module[0] != "_")
    return [module for module in public if canonicalize_name(module) == canonicalize_name(name)] or public


def _duplicate_runtimes(
    installation: Installation, name: str, alone: ProbeResult, both: ProbeResult
) -> Iterator[Finding]:
    host_path = installation.interpreter.machine.host_path
    theirs, loaded = (set(map(host_path, probed.report.libraries)) for probed in (alone, both))
    for runtime, pattern in _RUNTIMES.items():
        copies = {path for path in loaded if pattern.match(os.path.basename(path).lower())}
        if copies & theirs and copies - theirs:
            shown = [path.removeprefix(f"{installation.site}{os.sep}") for path in sorted(copies)]
            cause = f"and the wheel load {len(copies)} {runtime} runtimes into one process: {', '.join(shown)}"
            yield new_finding("duplicate-runtime", name, cause, _RUNTIME_HINTS[runtime])
