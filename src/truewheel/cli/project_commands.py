"""The commands that work on a project: build, develop and env."""

import os
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from truewheel import api
from truewheel.cli.hints import reworded
from truewheel.cli.options import (
    GRAPH_OPTIONS,
    Command,
    add_project,
    add_shared,
    expand,
    repeatable,
    shared_arguments,
    verbosity,
)
from truewheel.errors import Finding
from truewheel.report.as_json import write_json
from truewheel.report.progress import build_progress
from truewheel.report.terminal import write, write_findings

if TYPE_CHECKING:
    from truewheel.results.build import Built


def _backend_arguments(parser: ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument(
        "--sdk", **repeatable("PATH", "a prebuilt library to wrap, or an SDK folder or archive that holds it")
    )
    parser.add_argument("-C", "--config-setting", **repeatable("KEY=VALUE", "a setting to pass to the build backend"))
    parser.add_argument(
        "--no-isolation", action="store_true", help="use the build requirements that are already installed"
    )


def _config_settings(args: Namespace) -> dict[str, str | list[str]]:
    """Collect the `-C` options. A key that is given more than once gets a list."""
    values: dict[str, list[str]] = {}
    for setting in args.config_setting:
        key, _, value = setting.partition("=")
        values.setdefault(key, []).append(value)
    return {key: given if len(given) > 1 else given[0] for key, given in values.items()}


def _build_arguments(parser: ArgumentParser) -> None:
    _backend_arguments(parser)
    parser.add_argument("-o", "--out-dir", metavar="DIR", help="output folder (default: the project's dist)")
    parser.add_argument(
        "--target",
        **repeatable(
            "NAME",
            "build with a fetched compiler for linux-x86_64, linux-aarch64, musllinux-x86_64 or windows-amd64; "
            "`native` overrides the configured targets",
        ),
    )
    parser.add_argument(
        "--python",
        **repeatable("PYTHON", "build and verify with this interpreter: a path, a command, or a version to fetch"),
    )
    parser.add_argument("--dry-run", action="store_true", help="show the targets and the downloads, and build nothing")
    parser.add_argument(
        "--local", action="store_true", help="build for this machine only, with no repair or verification"
    )
    verifying = ("oldest", "seal", "test", "test_requires", "skip")
    writing = ("no_rename", "max_size", "strip", "debug_dir", "keep_metadata_version")
    add_shared(parser, *verifying, *GRAPH_OPTIONS, *writing, "ignore", "jobs")


def _build(args: Namespace) -> int:
    from truewheel.report.build import build_lines
    from truewheel.report.matrix import plan_lines

    with build_progress(verbosity(args)) as progress:
        result = api.build(
            **shared_arguments(args) | {"project": args.project},
            out_dir=args.out_dir,
            sdk=expand(args.sdk),
            variant=args.variant,
            local=args.local,
            target=args.target,
            dry_run=args.dry_run,
            python=args.python,
            config_settings=_config_settings(args),
            isolation=not args.no_isolation,
            use_config=not args.no_config,
            progress=progress,
        )
    for built in result.built:
        if findings := [finding for finding in built.findings if not _is_said_in_summary(finding, built)]:
            write(sys.stderr, [[(built.name, "bold")]])
            write_findings(reworded(findings, args.spellings), verbosity(args))
    write(sys.stdout, plan_lines(result) if args.dry_run else build_lines(result, verbosity(args)))
    return 0 if result.ok else 1


def _is_said_in_summary(finding: Finding, built: "Built") -> bool:
    """Return whether a finding only says that a wheel is for another machine, as the summary line does."""
    return finding.code == "cannot-run" and finding.file == built.name


def _develop_arguments(parser: ArgumentParser) -> None:
    _backend_arguments(parser)
    parser.add_argument(
        "--python", help="install for this interpreter (default: the active environment's, else the project's .venv)"
    )
    add_shared(parser, "jobs", has_config_switch=False)


def _develop(args: Namespace) -> int:
    from truewheel.report.build import develop_lines

    with build_progress(verbosity(args)) as progress:
        result = api.develop(
            args.project,
            sdk=expand(args.sdk),
            variant=args.variant,
            python=args.python,
            config_settings=_config_settings(args),
            isolation=not args.no_isolation,
            jobs=args.jobs,
            progress=progress,
        )
    write_findings(result.findings, verbosity(args))
    write(sys.stdout, develop_lines(result))
    return 0


def _env_arguments(parser: ArgumentParser) -> None:
    add_project(parser)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument(
        "--shell",
        choices=["sh", "powershell"],
        default="powershell" if os.name == "nt" else "sh",
        help="the shell to print commands for (default: powershell on Windows, else sh)",
    )
    formats.add_argument("--json", action="store_true", help="print a JSON object")
    parser.add_argument("--local", action="store_true", help="use this machine's compiler, as `develop` does")
    add_shared(parser, "jobs", has_config_switch=False)


def _env(args: Namespace) -> int:
    from truewheel.report.build import environment_text

    with build_progress(verbosity(args)) as progress:
        variables = api.env(args.project, variant=args.variant, local=args.local, jobs=args.jobs, progress=progress)
    if args.json:
        write_json(variables)
    else:
        sys.stdout.write(environment_text(variables, args.shell))
    return 0


COMMANDS = {
    "build": Command("build, repair, check and verify a project's wheels", _build_arguments, _build),
    "develop": Command("install a project in editable form, with its native libraries", _develop_arguments, _develop),
    "env": Command("build the native dependencies and print the build's environment", _env_arguments, _env),
}
