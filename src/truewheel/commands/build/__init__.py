"""Runs `build`: makes a project's wheels and sdist, and repairs, checks and verifies the wheels.

Everything is made in a scratch folder. Nothing reaches the output folder until every wheel has been tried.
"""

from truewheel import fetch
from truewheel.commands.build.compiled import compiled_distributions
from truewheel.commands.build.deliver import deliver
from truewheel.commands.build.forecast import downloads, needed_bundles, planned_targets
from truewheel.commands.build.matrix import plan_matrix
from truewheel.commands.build.request import BuildRequest, require_buildable
from truewheel.commands.build.wrapper import wrapper_distributions
from truewheel.project.logs import new_log_folder
from truewheel.results.build import BuildResult
from truewheel.util.cache import using_cache
from truewheel.util.files import scratch_folder

__all__ = ["BuildRequest", "build", "plan_matrix"]


def build(request: BuildRequest, *, dry_run: bool) -> BuildResult:
    """Build the project's distributions, and put those that may be released into the output folder."""
    require_buildable(request.project, request.sdks, request.variant)
    planned = planned_targets(request)
    if dry_run:
        return BuildResult(True, (), planned, downloads(request))
    with using_cache(), scratch_folder() as scratch:
        fetch.fetch(needed_bundles(request), request.progress)  # A failure should not wait for an hour's compiling.
        logs = new_log_folder(request.project.root)
        make = wrapper_distributions if request.project.libraries else compiled_distributions
        built = deliver(list(make(request, scratch, logs)), request.out_dir, logs)
    return BuildResult(all(item.status != "failed" for item in built), tuple(built), planned)
