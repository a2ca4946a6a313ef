"""Calls a project's own build backend (PEP 517), in an environment of its own."""

import configparser
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import pyproject_hooks
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from truewheel.config.project import Project
from truewheel.errors import problem, usage_error
from truewheel.project.cures import ABSENT_INPUT, cure_for_target
from truewheel.provenance.reading import read_text
from truewheel.results import Progress
from truewheel.util import processes, venvs

OWN_BACKEND = "truewheel.backend"

_SHORT_NAMES = {
    "setuptools": "setuptools.build_meta",
    "scikit-build-core": "scikit_build_core.build",
    "meson-python": "mesonpy",
    "hatchling": "hatchling.build",
    "flit-core": "flit_core.buildapi",
}
_DEFAULT_SYSTEM = {"requires": ["setuptools>=61"], "build-backend": "setuptools.build_meta:__legacy__"}
_LOG_LINES = 40
# These would let the build see packages from outside its own environment.
_PYTHON_SEARCH_VARIABLES = ("PYTHONPATH", "PYTHONHOME")

ConfigSettings = Mapping[str, str | list[str]]


def inner_backend(project: Project) -> str:
    """Return the backend that does the compiling: the declared one, or the one that truewheel.backend wraps."""
    declared = _build_system(project).get("build-backend", _DEFAULT_SYSTEM["build-backend"])
    if declared != OWN_BACKEND:
        return str(declared)
    if project.backend in ("", OWN_BACKEND):
        hint = 'Add the previous `build-backend` there, like `backend = "maturin"`.'
        raise usage_error(project.file, f"uses `{OWN_BACKEND}`, but `[tool.truewheel]` names no backend", hint)
    return _SHORT_NAMES.get(project.backend, project.backend)


def is_wrapped(project: Project) -> bool:
    """Return whether the project declares truewheel.backend as its build backend."""
    return _build_system(project).get("build-backend") == OWN_BACKEND


def requires(project: Project) -> dict[str, list[str]]:
    """Return the build requirements, grouped by normalised name."""
    by_name: dict[str, list[str]] = {}
    for requirement in _requirement_strings(
        project, _build_system(project).get("requires", _DEFAULT_SYSTEM["requires"])
    ):
        by_name.setdefault(_name(requirement), []).append(requirement)
    return by_name


def with_fresh_build_folder(variables: Mapping[str, str], config: ConfigSettings, folder: Path) -> dict[str, str]:
    """Return `variables` with those added that make setuptools and scikit-build-core build in `folder`.

    They would otherwise reuse what is in the project's build folder, even if a recipe has changed since.
    """
    extra = configparser.RawConfigParser()
    extra.read(variables.get("DIST_EXTRA_CONFIG", []), "utf-8")
    extra.read_dict({"build": {"build_base": str(folder / "setuptools").replace("%", "%%")}})
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "setuptools.cfg").open("w", encoding="utf-8") as file:
        extra.write(file)
    is_chosen = any(key.endswith("build-dir") for key in config)
    for_cmake = {} if is_chosen else {"SKBUILD_BUILD_DIR": str(folder / "cmake")}
    return {**for_cmake, **variables, "DIST_EXTRA_CONFIG": str(folder / "setuptools.cfg")}


@dataclass(frozen=True)
class Backend:
    """A project's build backend, with the interpreter and the environment to run it in."""

    project: Project
    python: str
    variables: Mapping[str, str]
    config_settings: ConfigSettings
    is_isolated: bool
    log: Path  # Takes the output of the installer and of the backend.
    progress: Progress | None
    hook_variables: Mapping[str, str] = field(default_factory=dict)  # For the backend alone, and not the installer.
    before_wheel: "Callable[[Backend], None] | None" = None  # Called once all build requirements are installed.

    def build(self, kind: Literal["wheel", "sdist", "editable"], source: Path, folder: Path) -> Path:
        """Build a distribution from `source` into `folder`, and return its path."""
        if self.progress:
            self.progress(f"Building the {kind} (log: {self.log})", 0, 1)
        name = inner_backend(self.project)
        search = _build_system(self.project).get("backend-path")
        variables = {**self.variables, **self.hook_variables}
        if kind == "wheel":
            variables = with_fresh_build_folder(variables, self.config_settings, folder / "work")
        runner = partial(self._run, variables)
        hooks = pyproject_hooks.BuildBackendHookCaller(str(source), name, search, runner, self.python)  # type: ignore[arg-type]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The backend's own, which go unseen with the rest of its output.
                if self.is_isolated:
                    self.install(getattr(hooks, f"get_requires_for_build_{kind}")(self.config_settings))
                if self.before_wheel and kind == "wheel":
                    self.before_wheel(self)
                return folder / str(getattr(hooks, f"build_{kind}")(str(folder), self.config_settings))
        except pyproject_hooks.BackendUnavailable:
            hint = "List it in `[build-system] requires`. With `--no-isolation`, install it yourself."
            raise problem("build", self.project.file, f"its build backend, {name}, cannot be imported", hint) from None
        except (pyproject_hooks.HookMissing, pyproject_hooks.UnsupportedOperation):
            cause = f"{name} cannot build this project's {kind}"
            raise problem("build", self.project.file, cause, "Upgrade that backend.") from None

    def advice(self) -> str:
        """Return the hint for a build that went wrong."""
        if target := self.variables.get("TRUEWHEEL_TARGET"):
            return f"{cure_for_target(target, read_text(self.log))}The whole log is {self.log}."
        hint = f"The whole log is {self.log}. To try the build by hand, `truewheel env` prints its environment."
        is_conda = self.project.toolchain and "-conda-linux-" in self.variables.get("CC", "")
        if is_conda and ABSENT_INPUT.search(read_text(self.log)):
            cure = (
                "conda's compiler sees none of this machine's headers and libraries. Build the dependency with a recipe"
                " from its source, or remove `toolchain` and `support.glibc` to use this machine's."
            )
            return f"{cure} {hint}"
        return hint

    def install(self, requirements: Sequence[str]) -> None:
        """Install build requirements into the backend's environment."""
        if requirements:
            command = [*venvs.install_command(self.python, venvs.find_uv()), "--", *requirements]
            if (
                finished := processes.run(
                    command, env=venvs.without_installer_overrides(self.variables), cwd=self.project.root, log=self.log
                )
            ).status != 0:
                cause = f"its build requirements could not be installed:\n{finished.tail(_LOG_LINES)}"
                hint = "Check `[build-system] requires`, or use `--no-isolation`."
                raise problem("build", self.project.file, cause, hint)

    def _run(
        self,
        variables: Mapping[str, str],
        command: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        finished = processes.run(
            command, env={**variables, **(extra_environ or {})}, cwd=Path(cwd or os.curdir), log=self.log
        )
        if finished.status != 0:
            cause = f"{inner_backend(self.project)} {finished.describe_exit()}:\n{finished.tail(_LOG_LINES)}"
            raise problem("build", self.project.root, cause, self.advice())


def prepare_backend(
    project: Project,
    python: str | None,
    variables: Mapping[str, str],
    config_settings: ConfigSettings,
    isolation: Path | None,
    logs: Path,
    progress: Progress | None,
) -> Backend:
    """Return the project's backend, ready to build.

    `isolation` is the folder for a new virtual environment, into which the build requirements are installed. If it is
    None, `python` is used as it is.
    """
    python = python or sys.executable
    if isolation:
        if progress:
            progress(f"Installing the build requirements for {python}", 0, 1)
        variables = {name: value for name, value in variables.items() if name not in _PYTHON_SEARCH_VARIABLES}
        venvs.create(python, isolation, variables, uv=venvs.find_uv())
        python = str(venvs.python_in(isolation))
    variables = {
        **variables,
        "PATH": os.pathsep.join([os.path.dirname(python), variables.get("PATH", os.defpath)]),
        "GIT_OPTIONAL_LOCKS": "0",  # So that asking git for a version does not touch the repository.
    }
    backend = Backend(
        project,
        python,
        variables,
        config_settings,
        is_isolated=isolation is not None,
        log=logs / "backend.log",
        progress=progress,
    )
    if isolation:
        # We are the wrapper here, so the build needs no truewheel of its own.
        by_name = requires(project)
        by_name.pop("truewheel", None)
        backend.install([requirement for group in by_name.values() for requirement in group])
    return backend


def _build_system(project: Project) -> Mapping[str, object]:
    table = project.document.get("build-system", _DEFAULT_SYSTEM)
    if not isinstance(table, dict):
        raise usage_error(project.file, "`build-system` is not a table", "Write it as `[build-system]`.")
    return table


def _requirement_strings(project: Project, value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        cause = "`build-system.requires` is not a list of strings"
        raise usage_error(project.file, cause, 'Write it like `["setuptools"]`.')
    return value


def _name(requirement: str) -> str:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        return ""  # The installer will say what is wrong with it.
