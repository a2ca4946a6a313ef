"""Translates twine's command line, for `truewheel twine`."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from truewheel.cli.dialects import Dialect, shared
from truewheel.cli.hints import reworded
from truewheel.cli.options import expand
from truewheel.cli.parser import Parser
from truewheel.cli.publish_command import ACCESS_OPTIONS, add_access_options, report
from truewheel.commands import check
from truewheel.commands.publish import sidecars
from truewheel.commands.publish.leniency import tolerated
from truewheel.config import load_settings
from truewheel.errors import Finding, new_finding, usage_error
from truewheel.errors.codes import Severity
from truewheel.report.check import check_lines
from truewheel.report.terminal import progress_bar, write
from truewheel.results.check import CheckResult
from truewheel.util.digests import Digests


def _parser() -> Parser:
    parser = shared.new_parser("twine")
    parser.add_argument("--no-color", action="store_true", help="print without colour")
    commands = parser.add_subparsers(dest="command", required=True)
    check = shared.add_command(commands, "check", "check wheels and sdists for faults")
    send = shared.add_command(commands, "upload", "check wheels and sdists, then upload what the index lacks")
    check.add_argument("--strict", action="store_true", help="fail if the description or its content type is missing")
    add_access_options(send)
    send.add_argument("--skip-existing", action="store_true", help="always done, by hash")
    send.add_argument("--verbose", action="count", default=0, help="print more")
    send.add_argument("--disable-progress-bar", action="store_true", help="draw no progress bar")
    shared.refuse(
        send, "-s", "--sign", "--sign-with", "-i", "--identity", hint="PyPI ignores GPG signatures. Use attestations."
    )
    for command in (check, send):
        command.add_argument("paths", metavar="DIST", nargs="+", help="a wheel or an sdist")
    shared.refuse_command(commands, "register", "Leave it out: the first upload registers a project.")
    return parser


def _run(args: Namespace) -> int:
    if args.no_color:
        os.environ["NO_COLOR"] = "1"
    return _check(args) if args.command == "check" else _upload(args)


def _upload(args: Namespace) -> int:
    paths = [Path(path) for path in expand(args.paths)]
    digests = Digests(paths)  # Another core hashes while this one imports.
    from truewheel.commands.publish import release
    from truewheel.commands.publish.repository import Access

    # An unset shell variable must not mean PyPI.
    for name in ("repository", "repository_url", "config_file"):
        if (value := getattr(args, name)) is not None and not value.strip():
            raise usage_error(f"--{name.replace('_', '-')}", "is empty", "Give it a value, or leave it out.")
    with progress_bar(-1 if args.disable_progress_bar else args.verbose, starts_at="Uploading") as progress:
        request = release.PublishRequest(
            paths=paths,
            digests=digests,
            settings=load_settings(os.curdir, "publish"),
            several_releases=True,
            access=Access(**{name: getattr(args, name) for name in ACCESS_OPTIONS}),
            rehearse=None,
            trusted="auto",
            may_prompt=not args.non_interactive and not release.is_unattended(),
            send_attestations=args.attestations,
            comment=args.comment,
            dry_run=False,
            project=Path.cwd(),
            progress=progress,
            is_lenient=True,
        )
        result = release.publish(request)
    return report(replace(result, findings=reworded(result.findings, args.spellings)), args.verbose)


def _check(args: Namespace) -> int:
    """Run `twine check`. Its `--strict` is about the description, so our other warnings stay warnings."""
    paths = [Path(path) for path in expand(args.paths) if not path.endswith(sidecars.SUFFIXES)]
    settings = load_settings(os.curdir, "check")
    result, distributions = check.examine(paths, settings, for_pypi=False, strict=False, several_releases=True)
    severity: Severity = "error" if args.strict else "warning"
    lacking: dict[Path, Finding] = {}
    for dist in distributions:
        for field in ("description_content_type", "description"):
            if not dist.metadata.get(field):
                cause, hint = f"has no {field}", "Set `readme` under [project] in pyproject.toml."
                lacking[dist.path] = new_finding("description", dist.metadata_file, cause, hint, severity=severity)
    files = []
    for file in result.files:
        findings = tolerated(file.findings, needs_description=True)
        if file.path in lacking:
            findings.append(lacking[file.path])
        is_ok = not any(finding.severity == "error" for finding in findings)
        files.append(replace(file, ok=is_ok, findings=reworded(findings, args.spellings)))
    result = CheckResult(all(file.ok for file in files), tuple(files))
    write(sys.stdout, check_lines(result, verbosity=0))
    return 0 if result.ok else 1


DIALECT = Dialect(_parser, _run)
