"""Works out the strings and paths that a project's code would compute on a platform, without running it.

It walks the syntax tree. Plain values, the project's functions and the stand-ins are followed. Anything else is
`UNKNOWN`, and so is whatever depends on it.
"""

import ast
import operator
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from truewheel.commands.init import stand_ins
from truewheel.commands.init.layout import Module
from truewheel.commands.init.stand_ins import SITE, UNKNOWN, Imported, Platform, computed, is_known

Scope = ChainMap[str, Any]

_MOST_STEPS = 300_000
_MOST_ITEMS = 1000
_DEEPEST_CALL = 12
_CHANGING_METHODS = ("append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear", "update", "setdefault")
_OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


@dataclass(frozen=True)
class Exit:
    """How a block ended early: "return", "break", "continue" or "raise"."""

    kind: str
    value: object = None


class RaisedError(Exception):
    """The code would raise an exception here."""


@dataclass(frozen=True)
class _Function:
    node: ast.FunctionDef
    scope: Scope


class Evaluator:
    """Evaluates a project's modules for one platform. A subclass watches the calls that leave the project."""

    def __init__(self, modules: Mapping[str, Module], platform: Platform) -> None:
        self.modules = modules
        self.try_depth = 0
        self._constants, self._functions = stand_ins.constants(platform), stand_ins.functions(platform)
        self._scopes: dict[str, Scope] = {}
        self._steps = self._call_depth = self._doubt_depth = 0
        self._changed: dict[int, object] = {}  # Lists and dictionaries that were changed in an unknown way, by id.

    def outside_call(self, callee: object, method: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Return the result of a call that is not followed. With a `method`, `callee` is the object that has it."""
        return UNKNOWN

    def module(self, name: str) -> Scope:
        """Return a module's globals, evaluating it the first time."""
        if name not in self._scopes:
            module = self.modules[name]
            names = {"__file__": f"{SITE}/{module.path}", "__name__": name, "__package__": module.package}
            self._scopes[name] = ChainMap(names)
            self._block(module.tree.body, self._scopes[name])
        return self._scopes[name]

    def call_alone(self, module: str, function: ast.FunctionDef) -> None:
        """Evaluate one of a module's functions or methods with its default arguments."""
        with suppress(RaisedError):
            self._call_function(_Function(function, self.module(module)), [], {})

    def _block(self, body: Sequence[ast.stmt], scope: Scope) -> Exit | None:
        for statement in body:
            try:
                if ending := self._statement(statement, scope):
                    return ending
            except RaisedError:
                return Exit("raise")
        return None

    def _statement(self, node: ast.stmt, scope: Scope) -> Exit | None:
        match node:
            case ast.Assign(targets, value):
                result = self._value(value, scope)
                for target in targets:
                    self._assign(target, result, scope)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self._value(value, scope), scope)
            case ast.AugAssign(target, op, value):
                self._assign(target, self._value(ast.BinOp(target, op, value), scope), scope)
            case ast.Expr(value):
                self._value(value, scope)
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.Global(names):
                scope.maps[-1].update(dict.fromkeys(names, UNKNOWN))
            case ast.FunctionDef(name):
                scope[name] = _Function(node, scope)
            case ast.ClassDef(name):
                self._block(node.body, scope.new_child())
                scope[name] = UNKNOWN
            case _:
                return self._control_flow(node, scope)
        return None

    def _control_flow(self, node: ast.stmt, scope: Scope) -> Exit | None:
        match node:
            case ast.If(test, body, orelse):
                truth = _truth(self._value(test, scope))
                if truth is None:
                    return self._either(body, orelse, scope)
                return self._block(body if truth else orelse, scope)
            case ast.For():
                return self._loop(node, scope)
            case ast.While(_, body):
                self._either(body, [], scope)
            case ast.With(items, body):
                for item in items:
                    result = self._value(item.context_expr, scope)
                    self._assign(item.optional_vars, result, scope)
                return self._block(body, scope)
            case ast.Try():
                return self._try(node, scope)
            case ast.Match(_, cases):
                return self._match(self._value(node.subject, scope), cases, scope)
            case ast.Return(value):
                return Exit("return", self._value(value, scope) if value else None)
            case ast.Raise() | ast.Break() | ast.Continue():
                return Exit(type(node).__name__.lower())
        return None

    def _either(self, one: Sequence[ast.stmt], other: Sequence[ast.stmt], scope: Scope) -> Exit | None:
        """Evaluate both branches of an unknown condition, and keep what those that do not raise agree on."""
        children = [scope.new_child(), scope.new_child()]
        self._doubt_depth += 1
        branches = [(self._block(body, child), child) for body, child in zip((one, other), children, strict=True)]
        self._doubt_depth -= 1
        branches = [branch for branch in branches if branch[0] != Exit("raise")]
        if not branches:
            return Exit("raise")
        for name in {name for _, child in branches for name in child.maps[0]}:
            values = [child.get(name, UNKNOWN) for _, child in branches]
            scope[name] = values[0] if values[0] == values[-1] else UNKNOWN
        endings = [ending for ending, _ in branches]
        if endings[0] == endings[-1]:
            return endings[0]
        if any(ending and ending.kind == "return" for ending in endings):
            scope["return"] = UNKNOWN  # No variable has this name. A later `return` is not the only one.
        return None

    def _loop(self, node: ast.For, scope: Scope) -> Exit | None:
        items = self._value(node.iter, scope)
        if not isinstance(items, list | tuple | dict):
            self._assign(node.target, UNKNOWN, scope)
            return self._either(node.body, [], scope)
        for item in list(items):
            self._assign(node.target, item, scope)
            ending = self._block(node.body, scope)
            if ending and ending.kind != "continue":
                return None if ending.kind == "break" else ending
        return self._block(node.orelse, scope)

    def _try(self, node: ast.Try, scope: Scope) -> Exit | None:
        self.try_depth += 1
        ending = self._block(node.body, scope)
        self.try_depth -= 1
        if ending == Exit("raise") and node.handlers:
            ending = self._block(node.handlers[0].body, scope)
        elif not ending:
            ending = self._block(node.orelse, scope)
        return self._block(node.finalbody, scope) or ending

    def _match(self, subject: object, cases: Sequence[ast.match_case], scope: Scope) -> Exit | None:
        for index, case in enumerate(cases):
            patterns = case.pattern.patterns if isinstance(case.pattern, ast.MatchOr) else [case.pattern]
            values = [self._value(p.value, scope) if isinstance(p, ast.MatchValue) else UNKNOWN for p in patterns]
            if isinstance(case.pattern, ast.MatchAs) and not case.pattern.pattern:
                values = [subject]
            if case.guard or not is_known([subject, *values]):
                return self._either(case.body, [ast.Match(ast.Name(""), list(cases[index + 1 :]))], scope)
            if subject in values:
                return self._block(case.body, scope)
        return None

    def _assign(self, target: ast.expr | None, value: object, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = value
            case ast.Attribute(ast.Name(owner), name):
                scope[f"{owner}.{name}"] = value
            case ast.Subscript(ast.Name(name)) if isinstance(scope.get(name), list | dict):
                self._changed[id(scope[name])] = scope[name]
            case ast.Tuple(targets) | ast.List(targets):
                fits = isinstance(value, list | tuple) and len(value) == len(targets)
                for index, part in enumerate(targets):
                    self._assign(part, value[index] if fits else UNKNOWN, scope)  # type: ignore[index]

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.name if alias.asname else alias.name.partition(".")[0]
                scope[alias.asname or name] = Imported(name)
                continue
            package = str(scope["__package__"]).split(".")
            above = package[: len(package) + 1 - node.level] if node.level else []
            source = ".".join(filter(None, [*above, node.module]))
            if alias.name != "*":
                scope[alias.asname or alias.name] = self._attribute(Imported(source), alias.name)
            elif source in self.modules:
                scope.update({name: value for name, value in self.module(source).items() if name[0] != "_"})
            elif source == "ctypes":
                scope.update({name: Imported(f"ctypes.{name}") for name in ("cdll", "windll", "pydll")})

    def _attribute(self, owner: object, name: str) -> object:
        if not isinstance(owner, Imported):
            return stand_ins.attribute(owner, name)
        dotted = f"{owner.name}.{name}"
        if owner.name in self.modules and dotted not in self.modules:
            return self.module(owner.name).get(name, UNKNOWN)
        if name == "__file__":
            return f"{SITE}/{owner.name.replace('.', '/')}/__init__.py"
        return self._constants.get(dotted, Imported(dotted))

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            return UNKNOWN
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return UNKNOWN if id(scope.get(name)) in self._changed else scope.get(name, Imported(name))
            case ast.Attribute(ast.Name(owner), name) if f"{owner}.{name}" in scope:
                return scope[f"{owner}.{name}"]
            case ast.Attribute(owner, name):
                return self._attribute(self._value(owner, scope), name)
            case ast.Call():
                return self._call(node, scope)
            case ast.NamedExpr(target, value):
                scope[target.id] = self._value(value, scope)
                return scope[target.id]
            case ast.List(items) | ast.Set(items) | ast.Tuple(items):
                values = [self._value(item, scope) for item in items]
                return tuple(values) if isinstance(node, ast.Tuple) else values
            case ast.Dict(keys, items):
                names = [self._value(key, scope) if key else UNKNOWN for key in keys]
                values = [self._value(item, scope) for item in items]
                return computed(dict, zip(names, values, strict=True)) if is_known(names) else UNKNOWN
        return self._operation(node, scope)

    def _operation(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.JoinedStr(parts):
                return computed("".join, [self._value(part, scope) for part in parts])
            case ast.FormattedValue(value, -1, None):
                return computed(stand_ins.text_of, self._value(value, scope))
            case ast.IfExp(test, one, other):
                truth = _truth(self._value(test, scope))
                if truth is not None:
                    return self._value(one if truth else other, scope)
                result = self._value(one, scope)
                return result if result == self._value(other, scope) else UNKNOWN
            case ast.BoolOp():
                return self._and_or(node, scope)
            case ast.UnaryOp(ast.Not(), operand):
                truth = _truth(self._value(operand, scope))
                return UNKNOWN if truth is None else not truth
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return -number
            case ast.BinOp(left, op, right):
                return _operate(op, self._value(left, scope), self._value(right, scope))
            case ast.Compare(left, [comparison], [right]):
                return self._compare(comparison, self._value(left, scope), self._value(right, scope))
            case ast.Subscript(owner, index):
                items, key = self._value(owner, scope), self._value(index, scope)
                if items == Imported("os.environ"):
                    return self.outside_call(items, "get", [key], {})
                return computed(operator.getitem, items, key)
        return UNKNOWN

    def _compare(self, comparison: ast.cmpop, left: object, right: object) -> object:
        if right == Imported("os.environ") and isinstance(comparison, ast.In | ast.NotIn):
            return (self.outside_call(right, "get", [left], {}) is None) == isinstance(comparison, ast.NotIn)
        return _operate(comparison, left, right)

    def _and_or(self, node: ast.BoolOp, scope: Scope) -> object:
        deciding, is_sure = isinstance(node.op, ast.Or), True
        for operand in node.values:
            value = self._value(operand, scope)
            if _truth(value) is deciding:
                return value if is_sure or isinstance(value, bool) else UNKNOWN
            is_sure &= _truth(value) is not None
        return value if is_sure else UNKNOWN

    def _call(self, node: ast.Call, scope: Scope) -> object:
        owner, method = None, ""
        if isinstance(node.func, ast.Attribute):
            owner, method = self._value(node.func.value, scope), node.func.attr
            callee = self._attribute(owner, method)
        else:
            callee = self._value(node.func, scope)
        arguments = [self._value(argument, scope) for argument in node.args]
        keywords = {keyword.arg or "": self._value(keyword.value, scope) for keyword in node.keywords}
        if isinstance(callee, _Function):
            return self._call_function(callee, arguments, keywords)
        if isinstance(callee, Imported):
            callee = self._functions.get(callee.name, callee)
        if isinstance(owner, list | dict) and method in _CHANGING_METHODS:
            is_followed = callable(callee) and computed(callee, *arguments) is not UNKNOWN
            if self._doubt_depth or not is_followed or len(owner) > _MOST_ITEMS:
                self._changed[id(owner)] = owner
            return UNKNOWN
        if callable(callee):
            needed = arguments[:1] if method == "get" else [*arguments, *keywords.values()]
            return computed(callee, *arguments, keywords=keywords) if is_known(needed) else UNKNOWN
        return self.outside_call(owner if method else callee, method, arguments, keywords)

    def _call_function(
        self, function: _Function, arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> object:
        if self._call_depth >= _DEEPEST_CALL:
            return UNKNOWN
        signature = function.node.args
        names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        defaults = [
            *zip(reversed(names), reversed(signature.defaults), strict=False),
            *zip((parameter.arg for parameter in signature.kwonlyargs), signature.kw_defaults, strict=True),
        ]
        given: dict[str, object] = dict.fromkeys(names, UNKNOWN)
        self._call_depth += 1
        try:
            given |= {name: self._value(value, function.scope) if value else UNKNOWN for name, value in defaults}
            scope = function.scope.new_child({**given, **dict(zip(names, arguments, strict=False)), **keywords})
            ending = self._block(function.node.body, scope)
        finally:
            self._call_depth -= 1
        if ending == Exit("raise"):
            raise RaisedError
        return scope.maps[0].get("return", ending and ending.value)


def _truth(value: object) -> bool | None:
    """Return whether a value counts as true, or None if that is not known."""
    return bool(value) if value is None or isinstance(value, str | int | list | tuple | dict | PurePosixPath) else None


def _operate(op: ast.AST, left: object, right: object) -> object:
    if isinstance(op, ast.Mult | ast.Pow) and all(isinstance(n, int) and abs(n) < 100 for n in (left, right)):
        return computed(operator.mul if isinstance(op, ast.Mult) else pow, left, right)  # As in `2**32`.
    if type(op) not in _OPERATORS or not is_known([left, right]):
        return UNKNOWN
    return computed(_OPERATORS[type(op)], left, right)
