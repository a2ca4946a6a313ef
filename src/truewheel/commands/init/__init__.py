"""Runs `init`: gives an existing project its configuration, the loader and a release workflow."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from truewheel import loader
from truewheel.commands.init.catalogue import ready_recipes
from truewheel.commands.init.pyproject import extended
from truewheel.config.libraries import LibraryConfig
from truewheel.config.project import Project, load_project
from truewheel.errors import usage_error
from truewheel.project.cargo import built_crates
from truewheel.project.frontend import inner_backend
from truewheel.project.staging import repository_of
from truewheel.project.workflow import release_workflow
from truewheel.results import Change, InitResult
from truewheel.util.files import atomic_output

LOADER_FILE = "_truewheel_loader.py"

_COMPILING_BACKENDS = ("maturin", "scikit_build_core", "mesonpy")
_OPENED_NAME = re.compile(
    r"""["'/]lib([A-Za-z]\w+)\.(?:so|dylib|dll)\b|(?:find_library|load_library)\(\s*["'](\w+)["']"""
)
_NOT_THE_SDK = {"c", "m", "dl", "pthread", "System", "kernel32"}
_NOT_THE_PACKAGE = {"tests", "test", "docs", "examples", "scripts", "benchmarks", "build"}
_PACKAGE_FOLDERS = ("", "src", "lib", "python", "bindings", "bindings/python")  # Each after those above it.
_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
_ABI3 = re.compile(rb'abi3|py-api\s*=\s*"cp|limited[-_]api')
_FOR_AN_SDK = '[tool.truewheel]\nsupport = { glibc = "2.28", macos = "11.0" }\n'
_FOR_SOURCE = """\
[tool.truewheel]
support = { macos = "11.0" }
# For an older Linux than the build machine's, add glibc = "2.28" above, and toolchain = "conda".
"""


def init(folder: Path, library: str | None, deps: Sequence[str]) -> InitResult:
    """Add to the project in `folder` what it lacks, and return the changes and the user's next steps."""
    project = load_project(folder)
    if not project.document and not (project.root / "setup.py").is_file():
        hint = "Run `truewheel init` in an existing Python project."
        raise usage_error(folder, "has neither pyproject.toml nor setup.py", hint)
    is_wrapper = bool(project.libraries or library) or not _compiles(project)
    needs_sdk = is_wrapper and not (project.libraries and all(declared.recipe for declared in project.libraries))
    declared_deps = {name for recipes in project.recipes.values() for name in recipes}
    new_tables = [text for name, text in ready_recipes(deps).items() if name not in declared_deps]
    new_files: dict[Path, str] = {}
    steps = []
    if "truewheel" not in project.document.get("tool", {}):
        new_tables.append(_FOR_AN_SDK if needs_sdk else _FOR_SOURCE)
    if is_wrapper:
        declared = next((declared for declared in project.libraries if library in (None, declared.name)), None)
        import_path, package = _package(project, declared.into if declared else None)
        if declared:
            name, into = declared.name, declared.into
        else:
            name, into = library or _library_name(package), f"{import_path}/libs/{{os}}/{{arch}}"
            new_tables.append(_library_table(name, into))
        if not any(package.rglob(LOADER_FILE)):
            new_files[package / LOADER_FILE] = Path(loader.__file__).read_text("utf-8")
            steps.append(_loader_step(import_path, name, into, declared))
        command = "truewheel build" if declared and declared.recipe else "truewheel build --sdk PATH"
        steps.append(f"Build with: {command}")
    elif deps or declared_deps:
        steps.append("Build with: truewheel build")
    else:
        steps.append("Declare native dependencies under [tool.truewheel.deps], then: truewheel build")
    repository = repository_of(project.root) or project.root
    pythons = _pythons(project, is_one_enough=is_wrapper or _is_abi3(project))
    workflow = release_workflow(project.root.relative_to(repository).as_posix(), pythons, needs_sdk=needs_sdk)
    new_files[repository / ".github" / "workflows" / "release.yml"] = workflow
    return InitResult((*_extend_config(project, new_tables), *_create(new_files)), tuple(steps))


def _library_table(name: str, into: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]\w*(-\w+)*", name, re.ASCII):
        hint = "Give it without `lib` and `.so`, like `FaceSDK`."
        raise usage_error("--library", f"{name!r} cannot be a library's name", hint)
    return f'[tool.truewheel.library.{name}]\ninto = "{into}"\n'


def _loader_step(import_path: str, name: str, into: str, declared: LibraryConfig | None) -> str:
    """Return the step that shows how the wrapper calls the loader."""
    arguments = f'"{name}", "{into}"'
    if declared:
        arguments += f', env="{declared.env}"'
        if declared.version_function:
            arguments += f', version_function="{declared.version_function}"'
    module = f"{import_path}/{Path(LOADER_FILE).stem}".replace("/", ".")
    return f"In the wrapper: from {module} import load; library, path = load({arguments})"


def _compiles(project: Project) -> bool:
    setup = project.root / "setup.py"
    has_extension = setup.is_file() and re.search(rb"Extension\(|cythonize\(", setup.read_bytes())
    declared = project.document.get("tool", {}).get("setuptools", {}).get("ext-modules")
    return bool(has_extension or declared) or inner_backend(project).startswith(_COMPILING_BACKENDS)


def _is_abi3(project: Project) -> bool:
    files = [project.file, project.root / "setup.py", *(crate.manifest for crate in built_crates(project, {}, {}))]
    return any(_ABI3.search(file.read_bytes()) for file in files if file.is_file())


def _pythons(project: Project, *, is_one_enough: bool) -> list[str]:
    try:
        allowed = SpecifierSet(str(project.document.get("project", {}).get("requires-python", "")))
    except InvalidSpecifier:
        allowed = SpecifierSet()  # The backend will say what is wrong with it.
    versions = [version for version in _PYTHONS if f"{version}.99" in allowed] or list(_PYTHONS)
    return versions[:1] if is_one_enough else versions


def _package(project: Project, into: str | None) -> tuple[str, Path]:
    """Return the wrapper's package: its path in the wheel, and its folder."""
    packages = _top_level_packages(project.root)
    if into:
        chosen = [(path, folder) for path, folder in packages if f"{into}/".startswith(f"{path}/")]
    else:
        # Not canonicalize_name, which would merge a run of underscores that the package's folder keeps.
        name = re.sub(r"[-.]", "_", str(project.document.get("project", {}).get("name", ""))).lower()
        chosen = [(path, folder) for path, folder in packages if path.replace("/", "_").lower() == name]
    chosen = chosen or packages
    if len(chosen) != 1:
        cause = f"has the packages {', '.join(path for path, _ in chosen)}" if chosen else "has no package"
        hint = (
            'Write `[tool.truewheel.library.NAME]` with `into = "PACKAGE/libs/{os}/{arch}"` yourself, '
            "then run `truewheel init` again."
        )
        raise usage_error(project.root, f"{cause}, so it is not clear where the loader belongs", hint)
    return chosen[0]


def _top_level_packages(root: Path) -> list[tuple[str, Path]]:
    """Return the path in the wheel and the folder of each package that the project seems to ship."""
    paths = {}
    for base in (root / name for name in _PACKAGE_FOLDERS):
        for pattern in ("*/__init__.py", "*/*/__init__.py"):  # The second is for a namespace package.
            for file in sorted(base.glob(pattern)):
                if _NOT_THE_PACKAGE.intersection(file.relative_to(base).parts):
                    continue
                if not (file.parent.parent / "__init__.py").exists():
                    paths[file.parent] = file.parent.relative_to(base).as_posix()
    return [(path, folder) for folder, path in paths.items()]


def _library_name(package: Path) -> str:
    """Guess the wrapped library's name from the file names that the package's code opens."""
    sources = (file.read_text("utf-8", "replace") for file in package.rglob("*.py"))
    names = Counter("".join(groups) for source in sources for groups in _OPENED_NAME.findall(source))
    candidates = sorted(names.keys() - _NOT_THE_SDK)
    if len(candidates) != 1:
        cause = f"opens {' and '.join(candidates)}" if candidates else "does not show which library it opens"
        raise usage_error(package, cause, "Name the library with `--library NAME`.")
    return candidates[0]


def _extend_config(project: Project, fragments: Sequence[str]) -> Iterator[Change]:
    """Add to pyproject.toml what it lacks of the TOML fragments."""
    old = project.file.read_bytes().decode() if project.file.exists() else ""
    new = extended(project.file, old, fragments)
    if new == old:
        yield Change(project.file, "kept", "")
        return
    real = project.file.resolve()
    mode = real.stat().st_mode if old else None
    with atomic_output(real) as file:
        file.write(new.encode())
    if mode:
        real.chmod(mode)
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
    yield Change(
        project.file, "changed" if old else "created", "\n".join(line for line in list(diff)[2:] if line[0] != "@")
    )


def _create(files: dict[Path, str]) -> Iterator[Change]:
    """Write each of the files that does not exist yet."""
    for path, text in files.items():
        if path.exists():
            yield Change(path, "kept", "")
        else:
            with atomic_output(path) as file:
                file.write(text.encode())
            yield Change(path, "created", "")
