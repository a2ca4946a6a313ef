"""init: gives an existing project its configuration, the loader and a release workflow."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import tomlkit
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from truewheel import loader
from truewheel.config.project import Project, load_project
from truewheel.errors import usage_error
from truewheel.project.cargo import built_crates
from truewheel.project.frontend import inner_backend
from truewheel.project.staging import repository_of
from truewheel.project.workflow import release_workflow
from truewheel.results import Change, InitResult
from truewheel.util.files import atomic_output
from truewheel.util.text import decode_utf8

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


def init(folder: Path, library: str | None) -> InitResult:
    project = load_project(folder)
    if not project.document and not (project.root / "setup.py").is_file():
        raise usage_error(folder, "has neither pyproject.toml nor setup.py", "Run init in an existing Python project.")
    is_wrapper = bool(project.libraries or library) or not _compiles(project)
    wanted: dict[Path, str] = {}
    steps = []
    is_new = "truewheel" not in project.document.get("tool", {})
    needs_sdk = is_wrapper and not (project.libraries and all(known.recipe for known in project.libraries))
    addition = (_FOR_AN_SDK if needs_sdk else _FOR_SOURCE) * is_new
    if is_wrapper:
        known = next((known for known in project.libraries if library in (None, known.name)), None)
        import_path, package = _package(project, known.into if known else None)
        name = known.name if known else library or _library_name(package)
        into = known.into if known else f"{import_path}/libs/{{os}}/{{arch}}"
        if not known:
            if not re.fullmatch(r"[A-Za-z0-9]\w*(-\w+)*", name, re.ASCII):
                raise usage_error(
                    "--library", f"{name!r} cannot be a library's name", "Give it without lib and .so, like FaceSDK."
                )
            addition += "\n" * bool(addition) + f'[tool.truewheel.library.{name}]\ninto = "{into}"\n'
        if not any(package.rglob(LOADER_FILE)):
            wanted[package / LOADER_FILE] = Path(loader.__file__).read_text("utf-8")
            extra = (
                f', env="{known.env}"' + f', version_function="{known.version_function}"' * bool(known.version_function)
                if known
                else ""
            )
            call = f'library, path = load("{name}", "{into}"{extra})'
            module = f"{import_path}/{Path(LOADER_FILE).stem}".replace("/", ".")
            steps.append(f"In the wrapper: from {module} import load; {call}")
        steps.append("Build with: truewheel build" + " --sdk PATH" * (not known or not known.recipe))
    else:
        steps.append("Declare native dependencies under [tool.truewheel.deps], then: truewheel build")
    repository = repository_of(project.root) or project.root
    workflow = repository / ".github" / "workflows" / "release.yml"
    pythons = _pythons(project, is_one_enough=is_wrapper or _is_abi3(project))
    wanted[workflow] = release_workflow(project.root.relative_to(repository).as_posix(), pythons, needs_sdk=needs_sdk)
    return InitResult((*_extend_config(project, addition), *_create(wanted)), tuple(steps))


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
    """The wrapper's package: its path in the wheel, and its folder."""
    bases = [project.root / name for name in _PACKAGE_FOLDERS]
    found = {
        file.parent: file.parent.relative_to(base).as_posix()
        for base in bases
        for pattern in ("*/__init__.py", "*/*/__init__.py")  # The second is for a namespace package.
        for file in sorted(base.glob(pattern))
        if not _NOT_THE_PACKAGE.intersection(file.relative_to(base).parts)
        and not (file.parent.parent / "__init__.py").exists()
    }
    name = re.sub(r"[-.]", "_", str(project.document.get("project", {}).get("name", ""))).lower()
    chosen = [
        (path, folder)
        for folder, path in found.items()
        if (f"{into}/".startswith(f"{path}/") if into else path.replace("/", "_").lower() == name)
    ] or [(path, folder) for folder, path in found.items()]
    if len(chosen) != 1:
        cause = f"has the packages {', '.join(path for path, _ in chosen)}" if chosen else "has no package"
        hint = (
            'Write [tool.truewheel.library.NAME] with into = "PACKAGE/libs/{os}/{arch}" yourself, then run init again.'
        )
        raise usage_error(project.root, f"{cause}, so the loader's place is not clear", hint)
    return chosen[0]


def _library_name(package: Path) -> str:
    texts = (file.read_text("utf-8", "replace") for file in package.rglob("*.py"))
    names = Counter("".join(groups) for text in texts for groups in _OPENED_NAME.findall(text))
    candidates = sorted(names.keys() - _NOT_THE_SDK)
    if len(candidates) != 1:
        cause = f"opens {' and '.join(candidates)}" if candidates else "does not show which library it opens"
        raise usage_error(package, cause, "Name the library with --library NAME.")
    return candidates[0]


def _extend_config(project: Project, addition: str) -> Iterator[Change]:
    """New tables are appended, so every byte of the old file stays where it was."""
    if not addition:
        yield Change(project.file, "kept", "")
        return
    old = project.file.read_bytes().decode() if project.file.exists() else ""
    line_end = "\r\n" if "\r\n" in old else "\n"
    gap = "" if not old else "\n" if old.endswith("\n") else "\n\n"
    new = old + (gap + addition).replace("\n", line_end)
    try:
        tomlkit.parse(decode_utf8(new.encode()))
    except ValueError:
        hint = "Add this to it yourself: " + " ".join(addition.split())
        raise usage_error(project.file, "has an inline table that cannot be added to", hint) from None
    real = project.file.resolve()
    mode = real.stat().st_mode if old else None
    with atomic_output(real) as file:
        file.write(new.encode())
    if mode:
        real.chmod(mode)
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
    yield Change(project.file, "changed" if old else "created", "\n".join(list(diff)[3:]))


def _create(wanted: dict[Path, str]) -> Iterator[Change]:
    for path, text in wanted.items():
        if path.exists():
            yield Change(path, "kept", "")
        else:
            with atomic_output(path) as file:
                file.write(text.encode())
            yield Change(path, "created", "")
