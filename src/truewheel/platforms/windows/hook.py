"""Reads and writes the hook: the first lines of a package or module, which let Windows find DLLs in other folders."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from truewheel.errors import FormatError

_BEGIN, _END = "# truewheel: begin", "# truewheel: end"
_BLOCK = re.compile(rf"{_BEGIN}(?:(?!{_BEGIN}).)*?{_END}(?:\r\n|\r|\n)".encode(), re.DOTALL)
_ARGUMENTS = re.compile(rb"[\r\n]_truewheel_find_dlls\((.*)\)")
# It runs on any Python 3, and leaves no name behind in the package.
_TEMPLATE = f"""\
{_BEGIN}. Lets Windows find the DLLs that this package needs.
def _truewheel_find_dlls(folders, preloaded, on_path):
    import os

    here = os.path.dirname(os.path.abspath(__file__))
    for folder in folders:
        folder = os.path.normpath(os.path.join(here, folder))
        if os.name == "nt" and os.path.isdir(folder):
            if hasattr(os, "add_dll_directory"):
                os.add_dll_directory(folder)
            else:
                os.environ["PATH"] = folder + os.pathsep + os.environ.get("PATH", "")
    # A plain LoadLibrary does not search those folders. It searches PATH, and takes a DLL that is loaded already.
    for folder in on_path if os.name == "nt" else ():
        folder = os.path.normpath(os.path.join(here, folder))
        path = os.environ.get("PATH", "")
        if folder not in path.split(os.pathsep):
            os.environ["PATH"] = path + os.pathsep + folder if path else folder
    for dll in preloaded if os.name == "nt" else ():
        import ctypes

        try:
            ctypes.CDLL(os.path.normpath(os.path.join(here, dll)))
        except OSError:
            pass  # It may be optional. If it is not, its first use will say so.


_truewheel_find_dlls({{folders!a}}, {{preloaded!a}}, {{on_path!a}})
del _truewheel_find_dlls
{_END}
"""
_IGNORED_TOKENS = (tokenize.COMMENT, tokenize.NL)
_PLAIN_STRING = re.compile(r"[rRuU]?['\"]")
_SEPARATOR = re.compile(r"[ \t\f]*;[ \t\f]*(\\(\r\n|\r|\n)[ \t\f]*)*")


class Hook(NamedTuple):
    """What a hook does, as paths from its module's folder."""

    folders: tuple[str, ...] = ()  # It adds these to Python's search for DLLs.
    preloaded: tuple[str, ...] = ()
    on_path: tuple[str, ...] = ()  # It puts these folders at the end of PATH. Older hooks lack this argument.


def read_hook(source: bytes) -> Hook:
    """Return the hook in a module's source. It is empty if there is none, or if it cannot be parsed."""
    block = _BLOCK.search(source)
    arguments = block and _ARGUMENTS.search(block[0].replace(b"\r", b"\n"))
    if not arguments:
        return Hook()
    try:
        path_lists = ast.literal_eval(arguments[1].decode())
        return Hook(*(tuple(map(str, paths)) for paths in path_lists))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return Hook()


def without_hook(source: bytes) -> bytes:
    """Return a module's source as its author wrote it."""
    return _BLOCK.sub(b"", source, count=1)


def with_hook(source: bytes, hook: Hook) -> bytes:
    """Return `source` with `hook` in it, in place of any earlier one. The author's code is kept byte for byte.

    The hook goes after what must come first: the docstring and the __future__ imports.
    """
    line_end = match[0] if (match := re.search(rb"\r\n|\r|\n", source)) else b"\n"
    block = _TEMPLATE.format(folders=list(hook.folders), preloaded=list(hook.preloaded), on_path=list(hook.on_path))
    encoded = block.encode().replace(b"\n", line_end)
    if old := _BLOCK.search(source):
        return source[: old.start()] + encoded + source[old.end() :]
    try:
        encoding, _ = tokenize.detect_encoding(iter(source.splitlines(keepends=True)).__next__)
        text = source.decode(encoding)
        end, resume = _insertion_point(text)
    except (SyntaxError, UnicodeError, LookupError, tokenize.TokenError) as error:
        raise FormatError(f"it is not valid Python: {error}") from None
    before = source[: len(text[:end].encode(encoding))]
    after = source[len(text[:resume].encode(encoding)) :]
    if end and not text[:end].endswith(("\r", "\n")):
        before += line_end
    return before + encoded + after


def _insertion_point(text: str) -> tuple[int, int]:
    """Return the offsets at which the docstring and __future__ imports end, and at which the rest resumes.

    The two differ only where a semicolon separates them.
    """
    # Tokens, not a syntax tree: the rest of the file may be in a newer Python than ours.
    lines = io.StringIO(re.sub(r"\r(?!\n)", "\n", text), newline="\n").readlines()
    previous: list[tokenize.TokenInfo] = []
    for index, statement in enumerate(_statements(lines)):
        words = [token.string for token in statement]
        is_docstring = index == 0 and all(word in "()" or _PLAIN_STRING.match(word) for word in words[:-1])
        if not is_docstring and words[:2] != ["from", "__future__"]:
            if previous and previous[-1].string == ";":
                row, column = previous[-2].end
                end = sum(map(len, lines[: row - 1])) + column
                separator = _SEPARATOR.match(text, end)
                return end, (separator.end() if separator else end)
            start = sum(map(len, lines[: statement[0].start[0] - 1]))
            return start, start
        previous = statement
    return len(text), len(text)


def _statements(lines: list[str]) -> Iterator[list[tokenize.TokenInfo]]:
    """Yield each statement's tokens, with the semicolon or line end that closes it."""
    tokens: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(iter(lines).__next__):
        if token.type not in _IGNORED_TOKENS:
            tokens.append(token)
        if token.type == tokenize.NEWLINE or (token.type == tokenize.OP and token.string == ";"):
            if len(tokens) > 1:
                yield tokens
            tokens = []
