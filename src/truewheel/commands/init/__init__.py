"""Runs `init`: reads an existing project, and adds what it lacks of the configuration, a loader and a workflow."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from truewheel.commands.init.additions import Additions
from truewheel.commands.init.catalogue import ready_recipes
from truewheel.commands.init.cibuildwheel import cibuildwheel_additions
from truewheel.commands.init.pyproject import extended
from truewheel.commands.init.release import possible_jobs, release_additions
from truewheel.commands.init.setup_script import read_setup_script
from truewheel.commands.init.wrapper import wrapper_additions
from truewheel.config.project import Project, load_project
from truewheel.config.values import tool_table
from truewheel.errors import usage_error
from truewheel.project.cargo import built_crates
from truewheel.project.frontend import inner_backend
from truewheel.project.staging import repository_of
from truewheel.results.init import Change, InitResult
from truewheel.util.files import atomic_output

_COMPILING_BACKENDS = ("maturin", "scikit_build_core", "mesonpy")
_FOR_AN_SDK = '[tool.truewheel]\nsupport = { glibc = "2.28", macos = "11.0" }\n'
_FOR_SOURCE = f"""{_FOR_AN_SDK}\
toolchain = "conda"  # On Linux, compile for that glibc. Without it, a wheel needs the build machine's.
"""


def init(folder: Path, library: str | None, deps: Sequence[str], *, wants_loader: bool) -> InitResult:
    """Add to the project in `folder` what it lacks, and return the changes and the user's next steps."""
    project = load_project(folder)
    if not project.document and not (project.root / "setup.py").is_file():
        hint = "Run `truewheel init` in an existing Python project."
        raise usage_error(folder, "has neither pyproject.toml nor setup.py", hint)
    script = read_setup_script(project.root)
    repository = repository_of(project.root) or project.root
    is_wrapper = bool(project.libraries or library or wants_loader) or not _compiles(project)
    needs_sdk = is_wrapper and not (project.libraries and all(declared.recipe for declared in project.libraries))
    parts = [
        _settings_and_recipes(project, deps, needs_sdk=needs_sdk),
        cibuildwheel_additions(project, possible_jobs(), is_at_top=repository == project.root),
    ]
    if is_wrapper:
        parts.append(wrapper_additions(project, script, library, wants_loader=wants_loader))
    elif deps or project.has_recipes:
        parts.append(Additions(steps=["Build with: truewheel build"]))
    else:
        parts.append(
            Additions(steps=["Declare native dependencies under [tool.truewheel.deps], then: truewheel build"])
        )
    parts.append(release_additions(project, script, repository, is_wrapper=is_wrapper, needs_sdk=needs_sdk))

    changes = [_extend_config(project, [table for part in parts for table in part.tables])]
    changes += [change for part in parts for change in _create(part.files)]
    return InitResult(tuple(changes), tuple(step for part in parts for step in part.steps))


def _settings_and_recipes(project: Project, deps: Sequence[str], *, needs_sdk: bool) -> Additions:
    declared = {name for recipes in project.recipes.values() for name in recipes}
    additions = Additions(tables=[text for name, text in ready_recipes(deps).items() if name not in declared])
    if "truewheel" not in project.document.get("tool", {}):
        additions.tables.append(_FOR_AN_SDK if needs_sdk else _FOR_SOURCE)
    elif not (needs_sdk or project.toolchain or additions.tables):
        additions.steps.append(
            "Linux wheels may need as new a glibc as the build machine's. For an older one, "
            'set `support.glibc = "2.28"` and `toolchain = "conda"`.'
        )
    if deps and needs_sdk:
        additions.steps.append(f'A wrapper builds a recipe only if its library names it, like `recipe = "{deps[0]}"`.')
    return additions


def _compiles(project: Project) -> bool:
    setup = project.root / "setup.py"
    has_extension = setup.is_file() and re.search(rb"Extension\(|cythonize\(", setup.read_bytes())
    declared = tool_table(project.document, "setuptools").get("ext-modules") or built_crates(project, {}, {})
    return bool(has_extension or declared) or inner_backend(project).startswith(_COMPILING_BACKENDS)


def _extend_config(project: Project, fragments: Sequence[str]) -> Change:
    """Add to pyproject.toml what it lacks of the TOML fragments."""
    old = project.file.read_bytes().decode() if project.file.exists() else ""
    new = extended(project.file, old, fragments)
    if new == old:
        return Change(project.file, "kept", "")
    real = project.file.resolve()
    mode = real.stat().st_mode if old else None
    with atomic_output(real) as file:
        file.write(new.encode())
    if mode:
        real.chmod(mode)
    diff = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm=""))[2:]
    return Change(project.file, "changed" if old else "created", "\n".join(line for line in diff if line[0] != "@"))


def _create(files: Mapping[Path, str]) -> Iterator[Change]:
    """Write each of the files that does not exist yet."""
    for path, text in files.items():
        if path.exists():
            yield Change(path, "kept", "")
        else:
            with atomic_output(path) as file:
                file.write(text.encode())
            yield Change(path, "created", "")
