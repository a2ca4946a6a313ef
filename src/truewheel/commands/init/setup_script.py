"""Reads what a project's setup.py passes to `setup`, without running it."""

import ast
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from truewheel.commands.init.evaluation import Evaluator
from truewheel.commands.init.layout import Module, parse
from truewheel.commands.init.stand_ins import PLATFORMS, SITE, UNKNOWN, Imported

# A file's text is stood in for by its name between two NULs, which survives `strip` and concatenation.
_VERSION_FROM_FILES = re.compile(r"\0([^\0]+)\0(?:(?:\.post)?\0([^\0]+)\0)?")


@dataclass(frozen=True)
class SetupScript:
    """What could be read of a setup.py. What could not is empty."""

    name: str = ""
    python_requires: str = ""
    py_modules: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # Those that it names, under any condition.
    version_file: str = ""  # The file whose text is the version.
    suffix_file: str = ""  # The file whose text is appended to that.


@dataclass(frozen=True)
class _OpenFile:
    name: str


class _SetupEvaluator(Evaluator):
    keywords: Mapping[str, Any] = {}

    def outside_call(self, callee: object, method: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        name = method or (callee.name.rpartition(".")[2] if isinstance(callee, Imported) else "")
        path = callee if isinstance(callee, PurePosixPath) else next(iter(arguments), None)
        if name == "setup":
            self.keywords = keywords
        elif name in ("exists", "isfile", "is_file"):
            return True
        elif name in ("open", "read_text") and isinstance(path, str | PurePosixPath):
            file = posixpath.relpath(posixpath.join(SITE, path), SITE)
            return _OpenFile(file) if name == "open" else f"\0{file}\0"
        elif name in ("read", "readline") and isinstance(callee, _OpenFile):
            return f"\0{callee.name}\0"
        return UNKNOWN


def read_setup_script(root: Path) -> SetupScript:
    """Return what the project's setup.py, if it has one, says of the project."""
    tree = parse(root / "setup.py")
    if not tree:
        return SetupScript()
    evaluator = _SetupEvaluator({"__main__": Module(root / "setup.py", "setup.py", tree)}, PLATFORMS[0])
    with suppress(RecursionError):
        evaluator.module("__main__")
    texts = {key: value for key, value in evaluator.keywords.items() if isinstance(value, str)}
    files = _VERSION_FROM_FILES.fullmatch(texts.get("version", ""))
    return SetupScript(
        name=texts.get("name", ""),
        python_requires=texts.get("python_requires", ""),
        py_modules=_strings_given_to("py_modules", tree),
        packages=_strings_given_to("packages", tree),
        version_file=files[1] if files else "",
        suffix_file=(files[2] or "") if files else "",
    )


def _strings_given_to(name: str, tree: ast.Module) -> tuple[str, ...]:
    """Return the strings in each list that is assigned to `name`, or passed under it."""
    strings: list[str] = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.keyword(target, value) if target == name:
                choices = [value.body, value.orelse] if isinstance(value, ast.IfExp) else [value]
                items = [item for choice in choices if isinstance(choice, ast.List | ast.Tuple) for item in choice.elts]
                strings += [str(item.value) for item in items if isinstance(item, ast.Constant)]
    return tuple(strings)
