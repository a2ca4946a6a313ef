"""Follows a package's import through its source, to see what it does to Windows's search for DLLs.

Nothing is run. Statements are taken in order, with both sides of a branch and one turn of a loop. What cannot be worked
out counts for nothing, so a folder is on the search path only if the code is seen to put it there.
"""

import ast
import copy
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from truewheel.graph import Node
from truewheel.platforms.windows import paths
from truewheel.platforms.windows.hook import read_hook, without_hook
from truewheel.platforms.windows.paths import UNKNOWN, distinct
from truewheel.platforms.windows.process import Process
from truewheel.wheel import places

_AFFECTS_SEARCH = re.compile(rb"add_dll_directory|DllDirectory|DLL\(|LoadLibrary|['\"]PATH['\"]")
_ADDING = ("add_dll_directory", "AddDllDirectory")
_SETTING = ("SetDllDirectoryW", "SetDllDirectoryA")
_OPENING = ("CDLL", "WinDLL", "PyDLL", "OleDLL", "LoadLibrary")
_FILE_NAME = "<wheel>"
_MOST_STEPS = 300_000
_MOST_SOURCE_BYTES = 4 << 20
_DEEPEST = 40


@dataclass(frozen=True)
class _Dotted:
    """A module, or something in one, that is known by its name alone."""

    name: str


@dataclass(frozen=True, eq=False)
class _Function:
    definition: ast.FunctionDef
    scope: "_Scope"


_Values = tuple[str | _Dotted | _Function, ...]
_Scope = ChainMap[str, _Values]


@dataclass
class WheelFiles:
    """What an import can find in the wheel, and how much more of it may be read."""

    source: Callable[[str], bytes | None]
    binaries: Mapping[str, Node]  # By place, in lower case.
    linked: Set[str]  # The names of those that something needs, in lower case.
    steps_left: int = _MOST_STEPS
    bytes_left: int = _MOST_SOURCE_BYTES
    names: dict[str, list[str]] = field(default_factory=dict)  # Of the binaries, by folder.
    extensions: dict[str, list[str]] = field(default_factory=dict)  # Their places, by the place less its suffix.

    def __post_init__(self) -> None:
        for place, node in self.binaries.items():
            folder, _, name = place.rpartition("/")
            self.names.setdefault(folder, []).append(name)
            if node.is_extension:
                self.extensions.setdefault(f"{folder}/{name.partition('.')[0]}", []).append(place)


class Importer:
    """Imports the wheel's modules into a model process.

    Unless it `follows_imports`, it reads only the __init__.py files that it is given, which is far quicker.
    """

    def __init__(self, files: WheelFiles, *, follows_imports: bool) -> None:
        self.process = Process(files.binaries, files.linked)
        # Whether the search changed after an import that was not followed, and which may have come too early.
        self.is_order_unknown = False
        self._files = files
        self._follows_imports = follows_imports
        self._has_skipped = False
        self._modules: dict[str, _Scope] = {}
        self._doubts = 0  # How many branches and `try` blocks enclose the current statement.
        self._depth = 0

    def importing(self, place: str) -> "Importer":
        """Return a copy that has also run the Python file at `place`."""
        module = places.in_site_path(place).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        other = copy.copy(self)
        other.process, other._modules = self.process.fork(), dict(self._modules)
        with suppress(RecursionError):
            other._run_module(module, place)
        return other

    # Modules.

    def _import(self, name: str) -> None:
        """Import a module, after the packages that hold it."""
        steps = name.split(".")
        for count in range(1, len(steps) + 1):
            module, stem = ".".join(steps[:count]), "/".join([places.SITE, *steps[:count]])
            if module in self._modules:
                continue
            for extension in self._files.extensions.get(stem.lower(), ()):
                self.process.open(extension, is_certain=not self._doubts)
            sources = (place for place in (f"{stem}/__init__.py", f"{stem}.py") if self._files.source(place))
            if place := next(sources, None):
                if self._follows_imports:
                    self._run_module(module, place)
                else:
                    self._has_skipped = True

    def _run_module(self, name: str, place: str) -> None:
        source = self._files.source(place)
        if name in self._modules or not source or self._depth > _DEEPEST:
            return
        folder = place.rpartition("/")[0]
        package = name if place.endswith("/__init__.py") else name.rpartition(".")[0]
        known = {"__file__": f"/{place}", "__path__": f"/{folder}", "__name__": name, "__package__": package}
        scope = self._modules[name] = _Scope({key: (value,) for key, value in known.items()})
        hook = read_hook(source)
        self.process.add_folders(paths.places_of(f"/{folder}/{path}" for path in hook.folders))
        self.process.extend_path(paths.places_of(f"/{folder}/{path}" for path in hook.on_path))
        for dll in paths.places_of(f"/{folder}/{path}" for path in hook.preloaded):
            self.process.open(dll, is_certain=False)
        source = without_hook(source)
        if len(source) <= self._files.bytes_left and (self._follows_imports or _AFFECTS_SEARCH.search(source)):
            self._files.bytes_left -= len(source)
            self._run_body(_parse(source), scope)
        else:
            self._has_skipped = True

    def _import_from(self, statement: ast.ImportFrom, scope: _Scope) -> None:
        steps = [statement.module] if statement.module else []
        if statement.level:
            package = _texts(scope["__package__"])[0].split(".")
            steps = [*package[: len(package) - statement.level + 1], *steps]
        module = ".".join(steps)
        self._import(module)
        for alias in statement.names:
            if alias.name == "*":
                names = self._modules.get(module, _Scope())
                scope.update({name: values for name, values in names.items() if not name.startswith("_")})
            else:
                self._import(f"{module}.{alias.name}")
                scope[alias.asname or alias.name] = self._attribute(_Dotted(module), alias.name)

    # Statements.

    def _run_body(self, body: Iterable[ast.stmt], scope: _Scope) -> None:
        self._depth += 1
        for statement in body:
            if self._files.steps_left <= 0:
                break
            self._run(statement, scope)
        self._depth -= 1

    def _run(self, statement: ast.stmt, scope: _Scope) -> None:
        self._files.steps_left -= 1
        match statement:
            case ast.Import(names):
                for alias in names:
                    self._import(alias.name)
                    bound = alias.name if alias.asname else alias.name.partition(".")[0]
                    scope[alias.asname or bound] = (_Dotted(bound),)
            case ast.ImportFrom():
                self._import_from(statement, scope)
            case ast.FunctionDef(name):
                scope[name] = (_Function(statement, scope),)
            case ast.Assign(targets, value):
                values = self._value(value, scope)
                for target in targets:
                    self._assign(target, values, scope)
            case ast.AnnAssign(target, value=ast.expr() as value):
                self._assign(target, self._value(value, scope), scope)
            case ast.AugAssign(target, operator, value):
                self._assign(target, self._value(ast.BinOp(target, operator, value), scope), scope)
            case ast.Expr(value):
                self._value(value, scope)
            case ast.Return(ast.expr() as value):
                scope["return"] = distinct([*scope.get("return", ()), *self._value(value, scope)])
            case _:
                self._run_compound(statement, scope)

    def _run_compound(self, statement: ast.stmt, scope: _Scope) -> None:
        match statement:
            case ast.If(test, body, orelse):
                self._value(test, scope)
                self._run_branches([orelse] if _is_false_on_import(test) else [body, orelse], scope)
            case ast.For(target, items, body):
                self._assign(target, self._value(items, scope), scope)
                self._run_branches([body, []], scope)
            case ast.Try(body, handlers, orelse, finalbody):
                self._run_branches([[*body, *orelse], *(handler.body for handler in handlers)], scope)
                self._run_body(finalbody, scope)
            case ast.With():
                self._run_with(statement, scope)

    def _run_branches(self, branches: Sequence[Sequence[ast.stmt]], scope: _Scope) -> None:
        """Run each branch, and give each name all the values that it may have afterwards."""
        ends = [scope.new_child() for _ in branches]
        with self._doubt():
            for branch, end in zip(branches, ends, strict=True):
                self._run_body(branch, end)
        names = dict.fromkeys(name for end in ends for name in end.maps[0])
        scope.update({name: distinct(value for end in ends for value in end.get(name, ())) for name in names})

    def _run_with(self, statement: ast.With, scope: _Scope) -> None:
        """Run a `with` block. A folder that `os.add_dll_directory` adds for it is gone afterwards."""
        temporary: set[str] = set()
        for item in statement.items:
            before = self.process.added
            values = self._value(item.context_expr, scope)
            if isinstance(item.context_expr, ast.Call) and _last_name(item.context_expr.func) in _ADDING:
                temporary.update(self.process.added[len(before) :])
            if item.optional_vars:
                self._assign(item.optional_vars, values, scope)
        self._run_body(statement.body, scope)
        self.process.added = tuple(folder for folder in self.process.added if folder not in temporary)

    def _assign(self, target: ast.expr, values: _Values, scope: _Scope) -> None:
        match target:
            case ast.Name(name):
                scope[name] = values
            case ast.Tuple(items):
                for item in items:
                    self._assign(item, values, scope)
            case ast.Subscript(mapping, ast.Constant("PATH")) if _last_name(mapping) == "environ":
                self._change_search(self.process.extend_path, ";".join(_texts(values)).split(";"))

    @contextmanager
    def _doubt(self) -> Iterator[None]:
        self._doubts += 1
        try:
            yield
        finally:
            self._doubts -= 1

    # Expressions.

    def _value(self, expression: ast.expr, scope: _Scope) -> _Values:
        values = self._evaluate(expression, scope)
        self._files.steps_left -= len(values)
        return values

    def _evaluate(self, expression: ast.expr, scope: _Scope) -> _Values:
        match expression:
            case ast.Constant(str() as text):
                return (text,)
            case ast.Name(name):
                return scope.get(name, (_Dotted(name),))
            case ast.Attribute(owner, name):
                return distinct(value for one in self._value(owner, scope) for value in self._attribute(one, name))
            case ast.Subscript(ast.Attribute(owner, "parents"), ast.Constant(int() as count)) if count < _DEEPEST:
                return paths.joined([_texts(self._value(owner, scope)), *[("..",)] * (count + 1)])
            case ast.Subscript(inner) | ast.Starred(inner) | ast.FormattedValue(inner) | ast.UnaryOp(operand=inner):
                return self._value(inner, scope)
            case ast.NamedExpr(target, value):
                self._assign(target, values := self._value(value, scope), scope)
                return values
            case ast.List(items) | ast.Tuple(items) | ast.Set(items) | ast.BoolOp(values=items):
                return distinct(value for item in items for value in self._value(item, scope))
            case ast.IfExp(body=body, orelse=orelse):
                return distinct([*self._value(body, scope), *self._value(orelse, scope)])
            case ast.Call():
                return self._call(expression, scope)
        return self._computed(expression, scope)

    def _computed(self, expression: ast.expr, scope: _Scope) -> _Values:
        """Return the texts that an operator, an f-string or a comprehension makes."""
        match expression:
            case ast.JoinedStr(parts):
                return paths.concatenated([_texts(self._value(part, scope)) for part in parts])
            case ast.BinOp(left, ast.Div(), right):
                return paths.joined([_texts(self._value(left, scope)), _texts(self._value(right, scope))])
            case ast.BinOp(left, ast.Add(), right):
                start, end = _texts(self._value(left, scope)), _texts(self._value(right, scope))
                has_list = isinstance(left, ast.List) or isinstance(right, ast.List)
                if has_list or (paths.places_of(end) and not any(text.endswith(";") for text in start)):
                    return distinct([*start, *end])  # Nothing but a separator goes before a whole path.
                return paths.concatenated([start, end])
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                inner_scope = scope.new_child()
                for loop in loops:
                    self._assign(loop.target, self._value(loop.iter, inner_scope), inner_scope)
                return self._value(item, inner_scope)
        return (UNKNOWN,)

    def _attribute(self, owner: str | _Dotted | _Function, name: str) -> _Values:
        if isinstance(owner, str) and name == "parent":
            return paths.parents([owner])
        if not isinstance(owner, _Dotted):
            return (UNKNOWN,)
        if name in self._modules.get(owner.name, ()):
            return self._modules[owner.name][name]
        folder = f"/{places.SITE}/{owner.name.replace('.', '/')}"
        dotted = f"{owner.name}.{name}"
        text = {"__file__": f"{folder}/__init__.py", "__path__": folder}.get(name) or paths.CONSTANTS.get(dotted)
        return (text or _Dotted(dotted),)

    def _call(self, call: ast.Call, scope: _Scope) -> _Values:
        arguments = [self._value(argument, scope) for argument in call.args]
        if not isinstance(call.func, ast.Attribute):
            callees = self._value(call.func, scope)
        elif call.func.attr in ("append", "extend", "insert") and isinstance(call.func.value, ast.Name) and arguments:
            scope[call.func.value.id] = distinct([*scope.get(call.func.value.id, ()), *arguments[-1]])
            return (UNKNOWN,)
        else:
            owners = self._value(call.func.value, scope)
            if any(isinstance(owner, _Dotted) for owner in owners):
                callees = distinct(value for owner in owners for value in self._attribute(owner, call.func.attr))
            elif call.func.attr in (*_ADDING, *_SETTING):
                callees = (_Dotted(call.func.attr),)  # A function of kernel32, however the code came by that.
            else:
                return paths.call(call.func.attr, [_texts(owners), *map(_texts, arguments)], self._files.names)
        results: list[str | _Dotted | _Function] = []
        for callee in callees:
            if isinstance(callee, _Function):
                results += self._call_function(callee, arguments)
            elif isinstance(callee, _Dotted):
                results += self._call_library(callee.name.rpartition(".")[2], list(map(_texts, arguments)), call)
        return distinct(results) or (UNKNOWN,)

    def _call_function(self, function: _Function, arguments: Sequence[_Values]) -> _Values:
        if self._depth > _DEEPEST:
            return (UNKNOWN,)
        signature = function.definition.args
        names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        scope = function.scope.new_child({"return": (), **dict.fromkeys(names, (UNKNOWN,))})
        scope.update(zip(names, arguments, strict=False))
        with self._doubt():  # It may return early.
            self._run_body(function.definition.body, scope)
        return scope["return"]

    def _call_library(self, function: str, arguments: Sequence[Sequence[str]], call: ast.Call) -> _Values:
        """Apply one of the standard library's functions to the process, or return the paths that it computes."""
        first = arguments[0] if arguments else ()
        if function in (*_ADDING, *_SETTING):
            self._change_search(self.process.add_folders, first)
        if function in (*_SETTING, "chdir"):
            self._change_search(self.process.extend_path, first)
        if function in _OPENING:
            mode = next((keyword.value for keyword in call.keywords if keyword.arg == "winmode"), None)
            is_plain = isinstance(mode, ast.Constant) and mode.value == 0
            folders = self.process.path if is_plain else self.process.added
            by_name = filter(None, (self.process.find(name.lower(), folders) for name in first))
            for place in (*paths.places_of(first), *by_name):
                self.is_order_unknown |= self._has_skipped
                self.process.open(place, is_certain=not self._doubts, is_plain=is_plain)
        return paths.call(function, arguments, self._files.names)

    def _change_search(self, change: Callable[[list[str]], None], folders: Iterable[str]) -> None:
        if known := paths.places_of(folders):
            self.is_order_unknown |= self._has_skipped
            change(known)


def _texts(values: _Values) -> tuple[str, ...]:
    return tuple(value if isinstance(value, str) else UNKNOWN for value in values) or (UNKNOWN,)


def _last_name(expression: ast.expr) -> str | None:
    """Return "c" for the expressions `c` and `a.b.c`."""
    if isinstance(expression, ast.Attribute):
        return expression.attr
    return expression.id if isinstance(expression, ast.Name) else None


def _is_false_on_import(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return _last_name(test) == "TYPE_CHECKING"


def _parse(source: bytes) -> list[ast.stmt]:
    """Return a module's statements. If it is in a newer Python than ours, return those before the first such one."""
    warnings.filterwarnings("ignore", module=_FILE_NAME)  # Such as for an invalid escape sequence.
    with suppress(SyntaxError, ValueError, MemoryError):
        try:
            return ast.parse(source, _FILE_NAME).body
        except SyntaxError as error:
            lines = source.splitlines(keepends=True)[: error.lineno or 0]
            starts = [index for index, line in enumerate(lines) if re.match(rb"(?!else|elif|except|finally)\w", line)]
            return ast.parse(b"".join(lines[: max(starts, default=0)]), _FILE_NAME).body
    return []
