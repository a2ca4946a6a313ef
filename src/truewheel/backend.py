"""A build backend (PEP 517 and 660) that builds native dependencies, calls the real backend, and repairs.

The metadata that the prepare_metadata hooks give is the wheel's, except for the License-File lines that the repair adds
for what it bundles, and the metadata version that those need. Nothing that a resolver reads differs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from truewheel.commands import backend_hooks
from truewheel.commands.backend_hooks import Config
from truewheel.commands.backend_metadata import prepare_metadata
from truewheel.errors import TruewheelError
from truewheel.report.progress import build_progress
from truewheel.report.terminal import write_findings


def get_requires_for_build_wheel(config_settings: Config = None) -> list[str]:
    """Return what the project's own backend needs to build a wheel, and any tools that the recipes lack."""
    return _requires("wheel", config_settings)


def get_requires_for_build_editable(config_settings: Config = None) -> list[str]:
    """Return what the project's own backend needs for an editable wheel, and any tools that the recipes lack."""
    return _requires("editable", config_settings)


def get_requires_for_build_sdist(config_settings: Config = None) -> list[str]:
    """Return what the project's own backend needs to build an sdist."""
    return _requires("sdist", config_settings)


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Config = None) -> str:
    """Write the wheel's metadata without building the native dependencies, and return its folder's name."""
    with _reported():
        return prepare_metadata("wheel", Path(metadata_directory).absolute(), config_settings)


def prepare_metadata_for_build_editable(metadata_directory: str, config_settings: Config = None) -> str:
    """Write the editable wheel's metadata without building the native dependencies, and return its folder's name."""
    with _reported():
        return prepare_metadata("editable", Path(metadata_directory).absolute(), config_settings)


def build_wheel(wheel_directory: str, config_settings: Config = None, metadata_directory: str | None = None) -> str:
    """Build the native dependencies and the wheel, repair it, and return its file name."""
    return _build("wheel", wheel_directory, config_settings)


def build_editable(wheel_directory: str, config_settings: Config = None, metadata_directory: str | None = None) -> str:
    """Build an editable wheel that uses the native dependencies where they are built, and return its file name."""
    return _build("editable", wheel_directory, config_settings)


def build_sdist(sdist_directory: str, config_settings: Config = None) -> str:
    """Build the sdist with the project's own backend, and return its file name."""
    with _reported():
        return backend_hooks.build_sdist(Path(sdist_directory).absolute(), config_settings)


def _requires(kind: str, config: Config) -> list[str]:
    with _reported():
        hook = backend_hooks.inner_hook(f"get_requires_for_build_{kind}")
        tools = backend_hooks.tool_requirements(config) if kind != "sdist" else []
        own = hook(backend_hooks.inner_config(config)) if hook else []
        return [*own, *tools]


def _build(kind: str, folder: str, config: Config) -> str:
    with _reported(), build_progress(verbosity=0) as progress:
        name, findings = backend_hooks.build(kind, Path(folder).absolute(), config, progress)
    write_findings(findings, 0)
    return name


@contextmanager
def _reported() -> Iterator[None]:
    """Print truewheel's errors as findings and exit, so that the frontend shows no traceback."""
    try:
        yield
    except TruewheelError as error:
        write_findings(error.findings, 0)
        raise SystemExit(1) from None
