"""Writing to the terminal: safe text, colour, findings and the progress bar."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from truewheel.errors import Finding
from truewheel.results import Progress

_STYLES = {
    "error": "1;31",
    "warning": "1;33",
    "note": "1;36",
    "hint": "1;36",
    "ok": "1;32",
    "bold": "1",
    "dim": "2",
}
# Control characters, those that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_IN_ASCII = str.maketrans({"→": "->", "├": "|", "└": "`", "─": "-", "│": "|", "…": "..."})

# A line is a sequence of texts, each plain or paired with a style.
Line = Iterable[str | tuple[str, str]]


def write(stream: TextIO, lines: Iterable[Line | str]) -> None:
    """Write `lines` to `stream`, in colour on a terminal and with control characters escaped.

    Names from wheels reach the terminal only through here, so none can act as a control sequence.
    """
    has_colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    text = "".join(_render([line] if isinstance(line, str) else line, has_colour) + "\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(_IN_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    stream.write(text)
    stream.flush()


def write_commands(lines: Iterable[str]) -> None:
    """Write workflow commands for GitHub Actions to stderr. It reads them from either stream."""
    sys.stderr.write("".join(_without_old_commands(_UNSAFE.sub("?", line)) + "\n" for line in lines))


def finding_lines(finding: Finding, *, with_code: bool = False) -> Iterator[Line]:
    """Yield a finding as `severity: file: message`, followed by its hint."""
    first, *rest = finding.message.split("\n")
    label = f"{finding.severity}[{finding.code}]:" if with_code else f"{finding.severity}:"
    yield [(label, finding.severity), " ", (f"{finding.file}:", "bold"), f" {first}"]
    yield from ([f"  {line}"] for line in rest)
    if finding.hint:
        yield ["  ", ("hint:", "hint"), f" {finding.hint}"]


def write_findings(findings: Iterable[Finding], verbosity: int) -> None:
    """Write `findings` to stderr. Under `-q`, notes are left out."""
    shown = (finding for finding in findings if verbosity >= 0 or finding.severity != "note")
    write(sys.stderr, (line for finding in shown for line in finding_lines(finding)))


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as "1 file" or "2 files"."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


@contextmanager
def progress_bar(verbosity: int, starts_at: str = "") -> Iterator[Progress | None]:
    """Draw a progress bar while the block runs, and yield its callback, or None in a pipe or under `-q`.

    The bar appears at the first stage whose name starts with `starts_at`, to let an earlier prompt through.
    """
    if verbosity < 0 or not sys.stderr.isatty():
        yield None
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
    )
    bar = rich.Progress(*columns, console=Console(stderr=True), transient=True)
    task = bar.add_task("", total=None)

    def update(stage: str, done: int, total: int) -> None:
        bar.update(task, description=_render([stage], has_colour=False), completed=done, total=total)
        if stage.startswith(starts_at):
            bar.start()

    try:
        yield update
    finally:
        bar.stop()


def _render(line: Line, has_colour: bool) -> str:
    parts = []
    for part in line:
        text, style = (part, "") if isinstance(part, str) else part
        text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
        parts.append(f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if has_colour and style else text)
    # GitHub Actions obeys any line that looks like one of its commands.
    return _without_old_commands(re.sub(r"^(\s*):(?=:)", r"\1\\:", "".join(parts)))


def _without_old_commands(line: str) -> str:
    """Break up `##[`, the older form of a GitHub Actions command, which counts anywhere in a line."""
    return line.replace("##[", "#\\#[")
