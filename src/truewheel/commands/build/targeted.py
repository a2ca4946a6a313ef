"""What building for a named target adds to the steps that every build takes."""

from dataclasses import replace
from pathlib import Path

from truewheel.commands.build.matrix import settings_for
from truewheel.commands.build.request import BuildRequest
from truewheel.config import Settings
from truewheel.project.cross.targets import DEFAULT_GLIBC, CrossTarget


def request_for(request: BuildRequest, target: CrossTarget) -> BuildRequest:
    """Return the request as it stands for one target, whose name goes before each step that is announced."""
    progress = request.progress
    return replace(
        request,
        settings=_settings(request.settings, target),
        progress=progress and (lambda step, done, total: progress(f"{target.name}: {step}", done, total)),
    )


def log_folder(logs: Path, target: CrossTarget | None) -> Path:
    """Return the folder for a target's logs."""
    if not target:
        return logs
    (logs / target.name).mkdir(exist_ok=True)
    return logs / target.name


def _settings(settings: Settings, target: CrossTarget) -> Settings:
    settings = replace(settings_for(target.name, settings), oldest=True)
    if not target.is_glibc:
        return settings
    # The compiler's C++ runtime is newer than the floor's, and a backport is what brings a private one.
    support = {"glibc": DEFAULT_GLIBC, **settings.support}
    return replace(settings, support=support, backport=settings.backport is not False)
