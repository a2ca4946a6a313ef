"""Decides what a ctypes or cffi wrapper lacks: its library's table, its version's source, and a loader."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from truewheel import loader
from truewheel.commands.init import layout
from truewheel.commands.init.additions import Additions
from truewheel.commands.init.naming import library_tables
from truewheel.commands.init.own_loader import OwnLoader, find_own_loader
from truewheel.commands.init.pyproject import table_text
from truewheel.commands.init.setup_script import SetupScript
from truewheel.config.libraries import LibraryConfig
from truewheel.config.project import Project
from truewheel.config.values import tool_table
from truewheel.errors import usage_error
from truewheel.platforms.registry import BUILT_SYSTEMS

_LOADER = "_truewheel_loader"
_LOADER_KEYS = ("file", "arch-names", "os-names", "env", "version-function", "version-struct")
_OPENED_NAME = re.compile(
    r"""["'/]lib([A-Za-z]\w+)\.(?:so|dylib|dll)\b|(?:find_library|load_library)\(\s*["'](\w+)["']"""
)
_NOT_THE_SDK = {"c", "m", "dl", "pthread", "System", "kernel32"}
_WRITE_THE_TABLE = 'Write `[tool.truewheel.library.NAME]` with `into = "PACKAGE/libs/{os}/{arch}"` yourself'


def wrapper_additions(project: Project, script: SetupScript, library: str | None, *, wants_loader: bool) -> Additions:
    """Return what to add to a wrapper. Our loader is added if it is wanted, or if the project has none of its own."""
    declared = next((declared for declared in project.libraries if library in (None, declared.name)), None)
    # Not canonicalize_name, which would merge a run of underscores that the package's folder keeps.
    name = re.sub(r"[-.]", "_", str(_table(project.document, "project").get("name", script.name))).lower()
    packages = layout.top_level_packages(project.root)
    own = _own_loader(project, script, name, packages)
    tables = library_tables(own, library) if own else {}

    additions = Additions()
    if not declared:
        additions.tables.extend(_library_table(name, table) for name, table in tables.items())
    else:
        tables = {declared.name: tool_table(project.document, "truewheel")["library"][declared.name]}
    if own and not wants_loader:
        if not declared:
            additions.steps.extend(
                _about_own_loader(project, own, is_understood=bool(tables), has_package=bool(packages))
            )
    elif declared and not packages and not wants_loader:
        additions.steps.append(f"The project has no package to put a loader in. Have it look in {declared.into}.")
    else:
        import_path = _loader_package(project, packages, name, declared)
        if not tables:
            library = library or _library_name(packages[import_path])
            tables = {library: {"into": f"{import_path}/libs/{{os}}/{{arch}}"}}
            additions.tables.append(_library_table(library, tables[library]))
        if not any(packages[import_path].rglob(f"{_LOADER}.py")):
            additions.files[packages[import_path] / f"{_LOADER}.py"] = Path(loader.__file__).read_text("utf-8")
            additions.steps.extend(_loader_step(import_path, name, table) for name, table in tables.items())
    if tables and not project.libraries:
        _follow_version_files(additions, project, script)
    if tables:
        command = "truewheel build" if declared and declared.recipe else "truewheel build --sdk PATH"
        additions.steps.append(f"Build with: {command}")
    return additions


def _own_loader(project: Project, script: SetupScript, name: str, packages: Mapping[str, Path]) -> OwnLoader | None:
    """Return the project's own loader. A project that imports ours has none, even while our file is deleted."""
    setuptools = tool_table(project.document, "setuptools")
    singles = layout.single_modules(project.root, [name, *script.py_modules, *_names(setuptools, "py-modules")])
    modules = layout.read_modules({**packages, **singles})
    modules = {dotted: module for dotted, module in modules.items() if module.file.stem != _LOADER}
    if any(_imports_our_loader(module.tree) for module in modules.values()):
        return None
    return find_own_loader(modules, [*packages, *script.packages, *_names(setuptools, "packages")])


def _about_own_loader(project: Project, own: OwnLoader, *, is_understood: bool, has_package: bool) -> Iterator[str]:
    file = own.file.relative_to(project.root).as_posix()
    offer = " To use truewheel's in its place: truewheel init --loader" if has_package else ""
    yield f"The loader in {file} is kept.{offer}"
    if not own.paths:
        yield f"Where in the wheel it looks for its library could not be worked out. {_WRITE_THE_TABLE}, to match it."
    elif not is_understood:
        opened = ", ".join(dict.fromkeys(path for paths in own.paths.values() for path in paths))
        yield f"No one table could be worked out for what it opens: {opened}. {_WRITE_THE_TABLE}."
    elif missing := [system for system in BUILT_SYSTEMS if all(platform.name != system for platform in own.paths)]:
        yield f"What it opens on {' and '.join(missing)} could not be worked out. Check `into` if you build for that."


def _loader_step(import_path: str, name: str, table: Mapping[str, Any]) -> str:
    """Return the step that shows how the wrapper calls our loader, whose arguments repeat the library's table."""
    keywords = (f"{key.replace('-', '_')}={json.dumps(table[key])}" for key in _LOADER_KEYS if key in table)
    arguments = ", ".join([json.dumps(name), json.dumps(table["into"]), *keywords])
    module = f"{import_path.replace('/', '.')}.{_LOADER}"
    return f"In the wrapper: from {module} import load; library, path = load({arguments})"


def _follow_version_files(additions: Additions, project: Project, script: SetupScript) -> None:
    """Take the version from the SDK, if setup.py reads it from a file that the SDK's build generates."""
    if not script.version_file or project.sdk_version_file:
        return
    file = project.root / script.version_file
    if file.exists() and not Path(f"{file}.in").exists():
        step = f"The version stays that of {script.version_file}. To take it from the SDK, set `version.sdk-file`."
        additions.steps.append(step)
        return
    version = {"sdk-file": file.name}
    if script.suffix_file and (project.root / script.suffix_file).is_file():
        version["suffix-file"] = script.suffix_file
    additions.tables.insert(0, table_text("tool.truewheel", {"version": version}))


def _library_table(name: str, values: Mapping[str, Any]) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]\w*(-\w+)*", name, re.ASCII):
        hint = "Give it without `lib` and `.so`, like `--library FaceSDK`."
        raise usage_error("--library", f"{name!r} cannot be a library's name", hint)
    return table_text(f"tool.truewheel.library.{name}", values)


def _loader_package(project: Project, packages: Mapping[str, Path], name: str, declared: LibraryConfig | None) -> str:
    """Return the path in the wheel of the package that our loader belongs in."""
    if declared:
        chosen = [path for path in packages if f"{declared.into}/".startswith(f"{path}/")]
    else:
        chosen = [path for path in packages if path.replace("/", "_").lower() == name]
    chosen = chosen or list(packages)
    if len(chosen) == 1:
        return chosen[0]
    cause = f"has the packages {', '.join(chosen)}" if chosen else "has no package"
    hint = f"{_WRITE_THE_TABLE}, then run `truewheel init` again."
    if declared:
        hint = "Start `into` with the folder of a package, which needs an `__init__.py`."
    raise usage_error(project.root, f"{cause}, so it is not clear where the loader belongs", hint)


def _library_name(package: Path) -> str:
    """Return the wrapped library's name, if the package's code mentions just one."""
    sources = (file.read_text("utf-8", "replace") for file in package.rglob("*.py"))
    names = Counter("".join(groups) for source in sources for groups in _OPENED_NAME.findall(source))
    candidates = sorted(names.keys() - _NOT_THE_SDK)
    if len(candidates) != 1:
        cause = f"opens {' and '.join(candidates)}" if candidates else "does not show which library it opens"
        raise usage_error(package, cause, "Name the library with `--library NAME`.")
    return candidates[0]


def _imports_our_loader(tree: ast.Module) -> bool:
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return any(_LOADER in ast.unparse(node) for node in imports)


def _table(document: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return table if isinstance(table := document.get(key), dict) else {}


def _names(table: Mapping[str, Any], key: str) -> list[str]:
    return list(map(str, names)) if isinstance(names := table.get(key), list) else []
