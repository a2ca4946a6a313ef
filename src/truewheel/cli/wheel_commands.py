"""The commands that work on wheels: each one's arguments, and a thin shell over its public function."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import truewheel
from truewheel import api
from truewheel.cli.options import (
    GRAPH_OPTIONS,
    Command,
    add_shared,
    expand,
    repeatable,
    require_page_name,
    shared_arguments,
    verbosity,
)
from truewheel.errors import Finding, TruewheelError, UsageError, usage_error
from truewheel.report.as_json import write_json
from truewheel.report.terminal import Line, progress_bar, write, write_commands, write_findings
from truewheel.util import limits, memo
from truewheel.util.files import atomic_output

T = TypeVar("T")


def _repair_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wheels", metavar="WHEEL", nargs="+", help="a wheel to repair; it is not changed")
    parser.add_argument(
        "-w", "--wheel-dir", metavar="DIR", default="wheelhouse", help="output folder (default: wheelhouse)"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the plan and write nothing")
    writing = ("no_rename", "max_size", "strip", "debug_dir", "rewrite_record", "keep_metadata_version")
    add_shared(parser, *GRAPH_OPTIONS, *writing, "jobs")


def _repair(args: Namespace) -> int:
    from truewheel.report.repair import repair_lines

    wheels = expand(args.wheels)
    outputs: list[str] = []

    def repair_one(wheel: str) -> truewheel.RepairResult:
        keep = [*outputs, *(other for other in wheels if other != wheel)]
        with progress_bar(verbosity(args)) as progress:
            options = shared_arguments(args)
            return api.repair(wheel, args.wheel_dir, dry_run=args.dry_run, keep=keep, progress=progress, **options)

    with memo.sharing():
        for result in _each(wheels, repair_one):
            outputs.append(str(result.output))
            write_findings(result.findings, verbosity(args))
            write(sys.stdout, repair_lines(result, verbosity(args)))
    return 0 if len(outputs) == len(wheels) else 1


def _show_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", metavar="WHEEL|LIBRARY", nargs="+", help="a wheel or a shared library to describe")
    parser.add_argument("--json", action="store_true", help="print a JSON list with one object for each file")
    parser.add_argument("--html", metavar="FILE", help="also write an interactive HTML report to this file")
    parser.add_argument("--why", metavar="LIB", help="explain why this library is needed, and how much size it adds")
    add_shared(parser, *GRAPH_OPTIONS, "jobs")


def _show(args: Namespace) -> int:
    from truewheel.report.show import show_lines
    from truewheel.report.why import why_lines

    files = expand(args.files)
    results: list[truewheel.ShowResult] = []
    if args.html is not None:
        _check_page_path(args.html, files)

    def show_one(file: str) -> tuple[truewheel.ShowResult, Iterable[Line | str]]:
        result = api.show(file, detailed=bool(args.html or args.why), **shared_arguments(args))
        if args.why:
            return result, list(why_lines(result, args.why))
        return result, show_lines(result, verbosity(args))

    for result, lines in _each(files, show_one):
        if args.html:
            _write_page(result, args)
        if not args.json:
            gap = [""] if results else []
            write(sys.stdout, [*gap, *lines])
            # --why asks one thing, but an error decides the exit status.
            write_findings((f for f in result.findings if not args.why or f.severity == "error"), verbosity(args))
        results.append(result)
    if args.json:
        write_json(results)
    has_failed = len(results) < len(files) or any(_has_errors(result.findings) for result in results)
    return 1 if has_failed else 0


def _check_page_path(page: str, files: Sequence[str]) -> None:
    require_page_name(page)
    if len(files) > 1 or os.path.realpath(page) == os.path.realpath(files[0]):
        hint = "Name one wheel or library, and a new file for the report."
        raise usage_error("--html", "takes one input, and cannot overwrite it", hint)


def _write_page(result: truewheel.ShowResult, args: Namespace) -> None:
    from truewheel.report.html import html_page

    # `check` judges a wheel as it is, which says nothing new of one that still awaits its repair.
    if result.path.suffix == ".whl" and all(library.in_wheel for library in result.libraries):
        options = {
            name: value
            for name, value in shared_arguments(args).items()
            if name in ("external", "data", "support", "jobs", "project")
        }
        result = replace(result, findings=api.check(result.path, **options).files[0].findings)
    with atomic_output(Path(args.html)) as file:
        file.write(html_page(result).encode())


def _check_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="DIST", nargs="+", help="a wheel, an sdist or a folder of them")
    parser.add_argument("--for", dest="for_index", choices=["pypi"], help="also apply this index's rules for uploads")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    with_help = "look for libraries and symbols in this dependency's wheel, folder of wheels or site-packages"
    parser.add_argument("--with", dest="beside", **repeatable("WHEEL|DIR", with_help))
    add_shared(parser, "ignore", "external", "data", "support", "max_size", "jobs")


def _check(args: Namespace) -> int:
    from truewheel.report.check import annotations, check_lines

    options = {"for_index": args.for_index, "strict": args.strict, **shared_arguments(args)}
    result = api.check(*expand(args.paths), beside=expand(args.beside), **options)
    if args.json:
        write_json(result)
    else:
        write(sys.stdout, check_lines(result, verbosity(args)))
    if os.environ.get("GITHUB_ACTIONS") == "true":
        write_commands(annotations(result))
    return 0 if result.ok else 1


def _verify_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wheels", metavar="WHEEL", nargs="+", help="a wheel to verify; its code is run")
    parser.add_argument("--python", **repeatable("PYTHON", "verify with this interpreter: a path, command or version"))
    parser.add_argument(
        "--runner", metavar="CMD", default="", help="run the interpreter through this command, such as QEMU or Wine"
    )
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        default=limits.IMPORT_SECONDS,
        help=f"the time limit for each import (default: {limits.IMPORT_SECONDS})",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list with one object for each wheel")
    parser.add_argument("-L", "--lib-path", **repeatable("DIR", "a folder that holds the external libraries"))
    parser.add_argument(
        "--with", dest="beside", **repeatable("DIST", "also import beside this requirement or wheel, in both orders")
    )
    add_shared(parser, "oldest", "seal", "test", "test_requires", "skip", "external", "data", "support", "jobs")


def _verify(args: Namespace) -> int:
    from truewheel.report.verify import verify_lines

    def verify_one(wheel: str) -> truewheel.VerifyResult:
        with progress_bar(verbosity(args)) as progress:
            options = {"python": args.python, "runner": args.runner, "timeout": args.timeout, **shared_arguments(args)}
            return api.verify(wheel, beside=args.beside, progress=progress, **options)

    wheels, results = expand(args.wheels), []
    for result in _each(wheels, verify_one):
        results.append(result)
        if not args.json:
            write(sys.stdout, verify_lines(result, verbosity(args)))
            write_findings(dict.fromkeys(f for run in result.runs for f in run.findings), verbosity(args))
    if args.json:
        write_json(results)
    has_failed = len(results) < len(wheels) or not all(result.ok for result in results)
    return 1 if has_failed else 0


def _each(files: Sequence[str], work: Callable[[str], T]) -> Iterator[T]:
    """Yield the result of `work` for each file. One file's problem is reported, and does not stop the others."""
    for file in files:
        try:
            result = work(file)
        except UsageError:
            raise
        except TruewheelError as error:
            if len(files) > 1:
                write(sys.stderr, [[(file, "bold")]])
            write_findings(error.findings, verbosity=0)
        else:
            yield result


def _merge_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("wheels", metavar="WHEEL", nargs="+", help="a wheel for x86_64, and one for arm64")
    parser.add_argument(
        "-w", "--wheel-dir", metavar="DIR", default="wheelhouse", help="output folder (default: wheelhouse)"
    )
    add_shared(parser)


def _merge(args: Namespace) -> int:
    from truewheel.report.repair import merge_lines

    if len(wheels := expand(args.wheels)) != 2:
        raise usage_error("merge", f"takes two wheels, not {len(wheels)}", "Name one for x86_64, and one for arm64.")
    result = api.merge(wheels[0], wheels[1], args.wheel_dir, **shared_arguments(args))
    write(sys.stdout, merge_lines(result, verbosity(args)))
    return 0


def _has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


COMMANDS = {
    "repair": Command("bundle a wheel's libraries, relink it and give it its true tag", _repair_arguments, _repair),
    "show": Command("show a wheel's dependency tree, its size, and the tag it earns", _show_arguments, _show),
    "check": Command("check wheels and sdists for faults, without running them", _check_arguments, _check),
    "verify": Command("install a wheel in a clean environment, and load all of it", _verify_arguments, _verify),
    "merge": Command("merge two macOS wheels into a universal2 one", _merge_arguments, _merge),
}
