"""Calls a project's own build backend (PEP 517), in an environment of its own."""

import configparser
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import pyproject_hooks
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from truewheel.config.project import Project
from truewheel.errors import problem, usage_error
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

ConfigSettings = Mapping[str, str | list[str]]


def inner_backend(project: Project) -> str:
    """The one that does the compiling, behind truewheel.backend if that is in front."""
    declared = _build_system(project).get("build-backend", _DEFAULT_SYSTEM["build-backend"])
    if declared != OWN_BACKEND:
        return str(declared)
    if project.backend in ("", OWN_BACKEND):
        hint = 'Add what build-backend was before, like backend = "maturin".'
        raise usage_error(project.file, f"uses {OWN_BACKEND}, but [tool.truewheel] names no backend", hint)
    return _SHORT_NAMES.get(project.backend, project.backend)


def is_wrapped(project: Project) -> bool:
    return _build_system(project).get("build-backend") == OWN_BACKEND


def requires(project: Project) -> dict[str, list[str]]:
    """The build requirements, by normalised name."""
    by_name: dict[str, list[str]] = {}
    for text in _texts(project, _build_system(project).get("requires", _DEFAULT_SYSTEM["requires"])):
        by_name.setdefault(_name(text), []).append(text)
    return by_name


def with_fresh_build_folder(variables: Mapping[str, str], config: ConfigSettings, folder: Path) -> dict[str, str]:
    """setuptools and CMake reuse what is in a project's build folder, though a recipe has changed since."""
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
    project: Project
    python: str
    variables: Mapping[str, str]
    config_settings: ConfigSettings
    is_isolated: bool

    def build(self, kind: Literal["wheel", "sdist", "editable"], source: Path, folder: Path) -> Path:
        name = inner_backend(self.project)
        search = _build_system(self.project).get("backend-path")
        variables = self.variables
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
                return folder / str(getattr(hooks, f"build_{kind}")(str(folder), self.config_settings))
        except pyproject_hooks.BackendUnavailable:
            hint = "List it in [build-system] requires. With --no-isolation, install it yourself."
            raise problem("build", self.project.file, f"its build backend, {name}, cannot be imported", hint) from None
        except (pyproject_hooks.HookMissing, pyproject_hooks.UnsupportedOperation):
            raise problem(
                "build", self.project.file, f"{name} cannot build this project's {kind}", "Upgrade it."
            ) from None

    def install(self, requirements: Sequence[str]) -> None:
        if requirements:
            command = [*venvs.install_command(self.python, venvs.find_uv()), "--", *requirements]
            if (finished := processes.run(command, env=self.variables, cwd=self.project.root)).status != 0:
                cause = f"its build requirements could not be installed:\n{finished.tail(_LOG_LINES)}"
                raise problem(
                    "build", self.project.file, cause, "Check [build-system] requires, or use --no-isolation."
                )

    def _run(
        self,
        variables: Mapping[str, str],
        command: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        finished = processes.run(command, env={**variables, **(extra_environ or {})}, cwd=Path(cwd or os.curdir))
        if finished.status != 0:
            cause = f"{inner_backend(self.project)} {finished.ending()}:\n{finished.tail(_LOG_LINES)}"
            raise problem(
                "build", self.project.root, cause, "`truewheel env` prints the environment, to try it by hand."
            )


def prepare_backend(
    project: Project,
    python: str | None,
    variables: Mapping[str, str],
    config_settings: ConfigSettings,
    isolation: Path | None,
) -> Backend:
    """`isolation` is the folder for a new environment; None builds with `python` as it is."""
    python = python or sys.executable
    if isolation:
        venvs.create(python, isolation, variables, uv=venvs.find_uv())
        python = str(venvs.python_in(isolation))
    variables = {
        **{name: value for name, value in variables.items() if not (isolation and name == "PYTHONPATH")},
        "PATH": os.pathsep.join([os.path.dirname(python), variables.get("PATH", os.defpath)]),
        "GIT_OPTIONAL_LOCKS": "0",  # So that asking git for a version does not touch the repository.
    }
    backend = Backend(project, python, variables, config_settings, isolation is not None)
    if isolation:
        # We are the wrapper here, so the build needs no truewheel of its own.
        backend.install([text for name, texts in requires(project).items() if name != "truewheel" for text in texts])
    return backend


def _build_system(project: Project) -> Mapping[str, object]:
    table = project.document.get("build-system", _DEFAULT_SYSTEM)
    if not isinstance(table, dict):
        raise usage_error(project.file, "build-system is not a table", "Write it as [build-system].")
    return table


def _texts(project: Project, value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise usage_error(project.file, "build-system.requires is not a list of texts", 'Write it like ["setuptools"].')
    return value


def _name(requirement: str) -> str:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        return ""  # The installer will say what is wrong with it.
