"""Builds a project's native dependencies, and keeps what the later steps need to know of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from truewheel.config import Settings
from truewheel.config.component import Component
from truewheel.config.libraries import Variant
from truewheel.config.project import Project
from truewheel.errors import raise_errors
from truewheel.platforms.building import BuildTarget
from truewheel.project.cargo import built_crates
from truewheel.project.cross.credits import statically_linked
from truewheel.project.cross.rust import rust_variables
from truewheel.project.cross.targets import CrossTarget
from truewheel.project.cross.toolchain import CrossToolchain, prepare_cross_toolchain
from truewheel.project.frontend import ConfigSettings
from truewheel.project.recipes.builder import build_recipes
from truewheel.project.recipes.credits import is_linked, owners_by_path
from truewheel.project.recipes.environment import rust_target, with_prefixes, with_rust
from truewheel.project.recipes.prefix import Prefix
from truewheel.project.recipes.toolchain import base_variables, compiler_target, missing_tools, prepare_toolchain
from truewheel.project.sdk.find import SdkLibrary, find_slices
from truewheel.provenance.crates import linked_crates
from truewheel.results import Progress


@dataclass(frozen=True)
class NativeBuild:
    """A project's built dependencies, and the environment in which its backend finds them."""

    project: Project
    target: BuildTarget
    prefixes: tuple[Prefix, ...]
    variables: Mapping[str, str]  # The whole environment for the backend.
    cross: CrossToolchain | None = None  # The toolchain, if it is a named target's.

    def with_prefixes_searched(self, settings: Settings) -> Settings:
        """Put the recipes' library folders first on the search path, and say who owns what is in them."""
        folders = [folder for prefix in self.prefixes for folder in (prefix.lib, prefix.bin) if folder.is_dir()]
        owners = owners_by_path(self.prefixes, self.project.root)
        # The first match counts, so the user's own entries stay in front.
        licenses = {**settings.licenses, **owners, **settings.licenses}
        settings = replace(settings, lib_path=(*folders, *settings.lib_path), licenses=licenses)
        return self.cross.for_repair(settings) if self.cross else settings

    def linked_components(self, config_settings: ConfigSettings) -> list[Component]:
        """List the recipes and crates to credit. Call it after the build, when cargo has fetched the crates."""
        linked = [prefix.component for prefix in self.prefixes if is_linked(prefix)]
        if self.cross:
            linked += statically_linked(self.cross.parts)
        for manifest, options in built_crates(self.project, config_settings, self.variables):
            linked += linked_crates(manifest, rust_target(self.variables, manifest), options, self.variables)
        return linked

    def built_libraries(self, scratch: Path) -> tuple[BuildTarget, dict[str, SdkLibrary]]:
        """Return the target, and the project's ctypes libraries as their recipes installed them."""
        recipes = {library.recipe for library in self.project.libraries}
        roots = [prefix.root for prefix in self.prefixes if prefix.recipe.name in recipes]
        target, libraries = next(iter(find_slices(roots, self.project.libraries, scratch).items()))
        # Built from the project's own source, so the project's version file is the one that counts.
        return target, {
            name: replace(library, sdk_folders=(), outer_folders=(), is_built=True)
            for name, library in libraries.items()
        }


def build_native(
    project: Project,
    settings: Settings,
    variant: Variant | None,
    progress: Progress | None,
    *,
    for_release: bool,
    logs: Path | None = None,
    target: CrossTarget | None = None,
) -> NativeBuild:
    """Check that the tools are there, prepare the toolchain, and build the project's recipes.

    With a `target`, its fetched toolchain is used instead of this machine's.
    """
    platform = target.platform if target else compiler_target(base_variables())
    settings = settings.for_target(platform.system.name, platform.arch)
    manifest = next((crate.manifest for crate in built_crates(project, {}, {})), None)
    raise_errors(
        missing_tools(project, platform, settings.support, manifest, for_release=for_release, is_fetched=bool(target))
    )
    if progress:
        progress("Preparing the toolchain", 0, 1)
    cross = prepare_cross_toolchain(project, target, progress) if target else None
    if cross and manifest:
        cross = replace(cross, variables={**cross.variables, **rust_variables(cross, manifest, progress)})
    toolchain = cross or prepare_toolchain(project, settings.support, for_release=for_release)
    prefixes = build_recipes(project, toolchain, settings, variant, progress, logs)
    variables = with_prefixes(toolchain, prefixes)
    if manifest:
        variables = with_rust(variables, toolchain, prefixes, manifest)
        variables["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
        # truewheel does the repair. If maturin renamed the libraries first, their owners could not be found.
        if "--auditwheel" not in (arguments := variables.get("MATURIN_PEP517_ARGS", "")):
            variables["MATURIN_PEP517_ARGS"] = f"{arguments} --auditwheel skip".strip()
    return NativeBuild(project, toolchain.target, tuple(prefixes), variables, cross)
