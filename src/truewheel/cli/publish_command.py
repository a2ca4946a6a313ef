"""The publish command."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

import truewheel
from truewheel import api
from truewheel.cli.options import Command, add_shared, expand, shared_arguments, verbosity
from truewheel.report.terminal import progress_bar, write, write_findings

ACCESS_OPTIONS = (
    "repository",
    "repository_url",
    "username",
    "password",
    "cert",
    "client_cert",
    "config_file",
)


def add_access_options(parser: ArgumentParser) -> None:
    """Add the options that `publish` shares with twine, by twine's names."""
    parser.add_argument(
        "-r", "--repository", metavar="NAME", help="the section of .pypirc to upload to (default: pypi)"
    )
    parser.add_argument("--repository-url", metavar="URL", help="the URL to upload to, instead of --repository")
    parser.add_argument("-u", "--username", help="the user name (default: from TWINE_USERNAME or .pypirc)")
    parser.add_argument(
        "-p",
        "--password",
        help="the password or API token; other users can see it here, so prefer TWINE_PASSWORD or .pypirc",
    )
    parser.add_argument("--cert", metavar="FILE", help="the certificate authority to trust")
    parser.add_argument("--client-cert", metavar="FILE", help="a PEM file with a key and a certificate")
    parser.add_argument("--config-file", metavar="FILE", help="read this file instead of ~/.pypirc")
    parser.add_argument("--non-interactive", action="store_true", help="never ask for credentials")
    parser.add_argument("--attestations", action="store_true", help="require and send the files' attestations")
    parser.add_argument("-c", "--comment", help="a comment to store with each file")


def report(result: truewheel.PublishResult, level: int) -> int:
    """Print the result of `publish` at the verbosity `level`, and return the exit status."""
    from truewheel.report.publish import publish_lines

    write_findings(result.findings, level)
    write(sys.stdout, publish_lines(result, level))
    return 0


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("paths", metavar="DIST", nargs="+", help="a wheel, an sdist or a folder of them")
    add_access_options(parser)
    parser.add_argument(
        "--index-url",
        metavar="URL",
        help="the repository's simple index, if it is not in a usual place; `none` to do without",
    )
    parser.add_argument(
        "--rehearse",
        metavar="REPOSITORY",
        help="first upload to this repository, such as testpypi, and verify what comes back",
    )
    parser.add_argument(
        "--trusted-publishing",
        choices=["auto", "always", "never"],
        default="auto",
        help="when to use Trusted Publishing (default: auto, for PyPI or TestPyPI in CI when no password is set)",
    )
    parser.add_argument("--allow-http", action="store_true", help="let credentials travel over plain HTTP")
    parser.add_argument("--several-releases", action="store_true", help="accept more than one project or version")
    parser.add_argument("--dry-run", action="store_true", help="check and compare with the index, but upload nothing")
    add_shared(parser, "ignore", "external", "data", "support", "max_size", "test", "test_requires", "jobs")


def _publish(args: Namespace) -> int:
    names = ("index_url", "rehearse", "trusted_publishing", "allow_http", "several_releases", "dry_run")
    options = {name: getattr(args, name) for name in (*ACCESS_OPTIONS, "attestations", "comment", *names)}
    options |= shared_arguments(args)
    with progress_bar(verbosity(args), starts_at="Uploading") as progress:
        result = api.publish(*expand(args.paths), interactive=not args.non_interactive, progress=progress, **options)
    return report(result, verbosity(args))


COMMANDS = {"publish": Command("check a release, then upload what the index lacks", _arguments, _publish)}
