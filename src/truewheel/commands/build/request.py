"""What one `build` command was asked to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.commands.build.matrix import Matrix
from truewheel.config import Settings
from truewheel.config.libraries import Variant
from truewheel.config.project import Project
from truewheel.errors import usage_error
from truewheel.project.frontend import Backend, ConfigSettings, prepare_backend
from truewheel.results import Progress


@dataclass(frozen=True)
class BuildRequest:
    """What to build, and the options of one `build` command."""

    project: Project
    settings: Settings
    out_dir: Path
    sdks: Sequence[Path]
    variant: Variant | None
    matrix: Matrix
    config_settings: ConfigSettings
    is_isolated: bool
    is_local: bool
    progress: Progress | None

    def announce(self, stage: str) -> None:
        """Tell the progress callback, if there is one, that a stage has begun."""
        if self.progress:
            self.progress(stage, 0, 1)

    def backend(self, python: str | None, variables: Mapping[str, str], folder: Path, logs: Path) -> Backend:
        """Prepare the project's backend for `python`. An isolated build's environment goes into `folder`."""
        isolation = folder if self.is_isolated else None
        return prepare_backend(self.project, python, variables, self.config_settings, isolation, logs, self.progress)


def require_buildable(project: Project, sdks: Sequence[Path], variant: Variant | None) -> None:
    """Raise a usage error unless this is a Python project, and each library that it wraps has a source."""
    if not (project.document or (project.root / "setup.py").is_file()):
        raise usage_error(project.root, "has neither pyproject.toml nor setup.py", "Name the project's folder.")
    if (sdks or variant) and not project.libraries:
        hint = "Add `[tool.truewheel.library.NAME]`; `truewheel init` does that."
        raise usage_error(project.file, "names no library to wrap", hint)
    for library in project.libraries:
        if not sdks and not library.recipe:
            hint = "Pass `--sdk PATH`, or give the library a `recipe`."
            raise usage_error(library.name, "no source is configured for this library", hint)
