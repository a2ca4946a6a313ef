"""Puts a marked block of truewheel's own at the start of a Python file, and keeps the author's code byte for byte."""

import io
import re
import tokenize
from collections.abc import Iterator

from truewheel.errors import FormatError

BEGIN, END = "# truewheel: begin", "# truewheel: end"
BLOCK = re.compile(rf"{BEGIN}(?:(?!{BEGIN}).)*?{END}(?:\r\n|\r|\n)".encode(), re.DOTALL)
_IGNORED_TOKENS = (tokenize.COMMENT, tokenize.NL)
_PLAIN_STRING = re.compile(r"[rRuU]?['\"]")
_SEPARATOR = re.compile(r"[ \t\f]*;[ \t\f]*(\\(\r\n|\r|\n)[ \t\f]*)*")


def with_block(source: bytes, block: str, *, replaces: bool) -> bytes:
    """Return `source` with `block` in it; with `replaces`, in place of any earlier one.

    The block goes after what must come first: the docstring and the __future__ imports.
    """
    line_end = match[0] if (match := re.search(rb"\r\n|\r|\n", source)) else b"\n"
    encoded = block.encode().replace(b"\n", line_end)
    if replaces and (old := BLOCK.search(source)):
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
