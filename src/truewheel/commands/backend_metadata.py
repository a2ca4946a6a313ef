"""Prepares a project's metadata for truewheel.backend, without building its recipes."""

import json
import os
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from truewheel.commands import backend_hooks
from truewheel.commands.backend_hooks import Config
from truewheel.commands.develop import versioned_source, wheel_version
from truewheel.config.project import Project, load_project
from truewheel.project.frontend import inner_backend
from truewheel.util import processes
from truewheel.util.files import scratch_folder
from truewheel.util.text import decode_utf8
from truewheel.wheel.headers import metadata_values, with_metadata
from truewheel.wheel.wheelfile import open_wheel


def prepare_metadata(kind: str, folder: Path, config: Config) -> str:
    """Write the .dist-info folder of a wheel or an editable wheel into `folder`, and return its name."""
    project = load_project(os.curdir)
    with scratch_folder() as scratch:
        metadata = _without_building(kind, project, config, scratch) or _by_building(kind, config, scratch)
    if not backend_hooks.uses_system_libraries(config) and (version := wheel_version(project, ())):
        metadata = with_metadata(metadata, {"Version": [version]})
    name, version = ("".join(metadata_values(metadata, key)) for key in ("Name", "Version"))
    dist_info = folder / f"{canonicalize_name(name).replace('-', '_')}-{version}.dist-info"
    dist_info.mkdir(parents=True, exist_ok=True)
    (dist_info / "METADATA").write_text(metadata, "utf-8")
    return dist_info.name


def _without_building(kind: str, project: Project, config: Config, scratch: Path) -> str | None:
    """Return the text of METADATA, or None if only a build can tell."""
    hook = backend_hooks.inner_hook(f"prepare_metadata_for_build_{kind}")
    source = versioned_source(project, (), scratch)
    # A setup.py may look for its native dependencies even to state its metadata, and fail in any way without them.
    with suppress(Exception, SystemExit), backend_hooks.inside(source, dict(os.environ)):
        if hook:
            name = hook(str(scratch), backend_hooks.inner_config(config))
            return decode_utf8((scratch / name / "METADATA").read_bytes())
        return _from_project_table(load_project(source))
    return None


def _from_project_table(project: Project) -> str | None:
    """Make METADATA from `[project]`, for a backend that has no hook for it, as meson-python has none."""
    from pyproject_metadata import StandardMetadata  # meson-python brings it.

    table = dict(project.document["project"])
    dynamic = table.pop("dynamic", [])
    if dynamic == ["version"] and inner_backend(project) == "mesonpy":
        command = ["meson", "introspect", "--projectinfo", "meson.build"]
        result = processes.run(command, env=processes.child_environment(), cwd=project.root)
        table["version"] = json.loads(result.output)["version"]
    elif dynamic:
        return None
    return str(StandardMetadata.from_pyproject({"project": table}, project.root).as_rfc822())


def _by_building(kind: str, config: Config, scratch: Path) -> str:
    name, _ = backend_hooks.build(kind, scratch / "built", config)
    with open_wheel(scratch / "built" / name) as wheel:
        return wheel.metadata_text()
