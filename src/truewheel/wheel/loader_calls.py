"""Follows strings through Python code to the calls that open a library. The code is parsed, and never run.

Variables are told apart by their names alone, across all the files, so a constant is followed through an import.
"""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping

_LOADER = re.compile(r"\w*DLL|LoadLibrary|dlopen")
_MAKING_A_PATH = frozenset(["join", "joinpath", "abspath", "realpath", "resolve", "with_name", "Path"])
_PLACEHOLDER = re.compile(r"[%{].*")

# The expressions that a variable or a function's result may come from, by its name.
Origins = dict[str, list[ast.expr]]


def strings_opened(sources: Mapping[str, bytes]) -> dict[str, list[str]]:
    """Return the strings that may reach ctypes or cffi with no folder put before them, each with the calling files.

    Of a string that is filled in at run time, such as `libfoo.so.%d`, it is the part before the first gap.
    """
    nodes = {member: _parse(source) for member, source in sources.items()}
    origins = _origins([node for own in nodes.values() for node in own])
    opened: dict[str, list[str]] = {}
    for member, own in nodes.items():
        calls = (node for node in own if isinstance(node, ast.Call) and _LOADER.fullmatch(_name_of(node.func)))
        for string in dict.fromkeys(_strings_in([call.args[0] for call in calls if call.args], origins)):
            opened.setdefault(string, []).append(member)
    return opened


def _parse(source: bytes) -> list[ast.AST]:
    """Return all of a file's nodes, or none if it is for another Python than this."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _origins(nodes: list[ast.AST]) -> Origins:
    functions = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
    origins: Origins = {}
    for node in nodes:
        for name, value in _bindings(node, functions):
            if name and value:
                origins.setdefault(name, []).append(value)
    return origins


def _bindings(node: ast.AST, functions: Mapping[str, ast.FunctionDef]) -> Iterator[tuple[str, ast.expr | None]]:
    """Yield the names that one node gives a value to, each with that value."""
    match node:
        case ast.Assign(targets=targets, value=value):
            yield from ((_name_of(target), value) for target in targets)
        case ast.AnnAssign(target=target, value=value):
            yield _name_of(target), value
        case ast.For(target=target, iter=values) | ast.comprehension(target=target, iter=values):
            yield _name_of(target), values
        case ast.FunctionDef(name=name, args=arguments):
            yield from ((name, inner.value) for inner in ast.walk(node) if isinstance(inner, ast.Return))
            yield from zip((one.arg for one in reversed(arguments.args)), reversed(arguments.defaults), strict=False)
        case ast.Call(func=callee, args=values, keywords=keywords) if _name_of(callee) in functions:
            parameters = (one.arg for one in functions[_name_of(callee)].args.args if one.arg not in ("self", "cls"))
            yield from zip(parameters, values, strict=False)
            yield from ((keyword.arg or "", keyword.value) for keyword in keywords)


def _strings_in(expressions: list[ast.expr], origins: Origins) -> Iterator[str]:
    """Yield the strings that the expressions may come from, apart from those that become part of a path."""
    pending: list[ast.AST] = list(expressions)
    followed = set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield _PLACEHOLDER.sub("", node.value)
        elif not _is_path(node):
            pending += ast.iter_child_nodes(node)
            if (name := _name_of(node)) not in followed:
                followed.add(name)
                pending += origins.get(name, ())


def _is_path(node: ast.AST) -> bool:
    """Return whether an expression puts a path together."""
    match node:
        case ast.Call(func=callee):
            return _name_of(callee) in _MAKING_A_PATH
        case ast.BinOp(left=left, op=operator, right=right):
            return isinstance(operator, ast.Div) or any(
                map(_has_separator, (left, getattr(left, "right", left), right))
            )
        case ast.JoinedStr(values=parts):
            return any(map(_has_separator, parts))
    return False


def _has_separator(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return "/" in node.value or "\\" in node.value
    return _name_of(node) == "sep"


def _name_of(node: ast.AST) -> str:
    """Return the name of a variable, or the last one of an attribute; for anything else, an empty string."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""
