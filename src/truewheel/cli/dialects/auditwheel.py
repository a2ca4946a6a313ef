"""Translates auditwheel's command line, for `truewheel auditwheel`."""

import os
from argparse import Namespace
from pathlib import Path

from truewheel.cli.dialects import Dialect, shared
from truewheel.cli.options import expand
from truewheel.cli.parser import Parser
from truewheel.commands import show
from truewheel.commands.repair.options import DialectOptions
from truewheel.config import Settings
from truewheel.errors import problem, usage_error
from truewheel.platforms.base import Bundling
from truewheel.platforms.linux.policy import policies
from truewheel.platforms.linux.tags import parse_claim
from truewheel.platforms.registry import SYSTEMS
from truewheel.report.as_json import write_json
from truewheel.results.show import ShowResult
from truewheel.util.versions import dotted

_PATCHERS = ("patchelf", "lief-patchelf")  # Not `none`, which asks for no edits.
_LEVELS = tuple(map(str, range(10)))


def _run(args: Namespace) -> int:
    settings = shared.settings_with(
        lib_path=shared.existing_folders(os.environ.get("AUDITWHEEL_LD_LIBRARY_PATH"), args.ldpaths),
        support={"cpu": "x86-64-v4"} if args.disable_isa_ext_check else None,
        external=getattr(args, "exclude", None),
        strip="all" if getattr(args, "strip", False) else None,
    )
    return _repair(args, settings) if args.command == "repair" else _show(args, settings)


def _parser() -> Parser:
    parser = shared.new_parser("auditwheel")
    parser.add_argument("-v", "--verbose", action="count", default=0, help="print more")
    commands = parser.add_subparsers(dest="command", required=True)
    repair = shared.add_command(commands, "repair", "bundle a wheel's libraries and relink it")
    show = shared.add_command(commands, "show", "show the libraries that a wheel needs")
    shared.add_folder_options(repair, "wheelhouse")
    repair.add_argument(
        "--plat",
        default=os.environ.get("AUDITWHEEL_PLAT") or "auto",
        help="the platform tag to meet (default: AUDITWHEEL_PLAT, or auto)",
    )
    repair.add_argument("--only-plat", action="store_true", help="give the wheel no tag older than --plat")
    repair.add_argument("--exclude", action="append", metavar="GLOB", help="libraries not to bundle (repeatable)")
    repair.add_argument(
        "-z",
        "--zip-compression-level",
        default=os.environ.get("AUDITWHEEL_ZIP_COMPRESSION_LEVEL") or None,
        metavar="LEVEL",
        help="from 0 (none) to 9 (smallest)",
    )
    repair.add_argument("--strip", action="store_true", help="remove all symbols from the binaries")
    shared.refuse(repair, "--no-update-tags", hint="Leave it out: a repaired wheel always carries its true tag.")
    repair.add_argument(
        "--patcher",
        default=os.environ.get("AUDITWHEEL_PATCHER") or _PATCHERS[0],
        help="accepted, and has no effect: truewheel edits binaries itself",
    )
    repair.set_defaults(spellings={"-L": "AUDITWHEEL_LD_LIBRARY_PATH", "--external": "--exclude"})
    show.set_defaults(spellings={"-L": "AUDITWHEEL_LD_LIBRARY_PATH"})
    shared.refuse_command(commands, "lddtree", "Use `truewheel show LIBRARY`, with `--json` for a script.")
    show.add_argument("wheel", help="the wheel to describe")
    show.add_argument("--json", action="store_true", help="print the tag and the external libraries as JSON")
    for command in (repair, show):
        command.add_argument("--disable-isa-ext-check", action="store_true", help="accept code for any x86-64 level")
        command.add_argument(
            "--allow-pure-python-wheel", action="store_true", help="accept a wheel that is tagged `any`"
        )
        command.add_argument("--ldpaths", help="search these folders, joined as in PATH, instead of the system's")
    return parser


def _repair(args: Namespace, settings: Settings) -> int:
    if args.patcher not in _PATCHERS:
        hint = "Leave it out, and unset AUDITWHEEL_PATCHER: truewheel edits binaries itself."
        raise usage_error("--patcher", f"{args.patcher!r} is not supported by truewheel", hint)
    if args.zip_compression_level not in (None, *_LEVELS):
        raise usage_error("--zip-compression-level", f"{args.zip_compression_level!r} is not a level", "Give 0 to 9.")
    if args.plat != "auto" and not SYSTEMS["android"].architectures_of(args.plat):
        _require_policy(args.plat)
    dialect = DialectOptions(
        bundling=Bundling(args.lib_sdir),
        uses_system_folders=args.ldpaths is None,
        compression_level=args.zip_compression_level and int(args.zip_compression_level),
        required_tag=None if args.plat == "auto" else args.plat,
        only_required_tag=args.only_plat,
    )
    keep = [Path(wheel) for wheel in expand(args.wheels)]
    for wheel in tuple(keep):
        shared.repair(wheel, settings, dialect, args, keep, allow_pure=_may_be_pure(wheel, args))
    return 0


def _show(args: Namespace, settings: Settings) -> int:
    result = show.show(Path(args.wheel), settings, uses_system_folders=args.ldpaths is None)
    if not args.json:
        shared.write_shown(result, args)
    else:
        write_json(_as_auditwheel_json(result))
    if not result.libraries and not _may_be_pure(Path(args.wheel), args):
        hint = "Check what the build packages. `--allow-pure-python-wheel` accepts a wheel that is tagged `any`."
        raise problem("no-binaries", args.wheel, "holds no native code", hint)
    return 0


def _as_auditwheel_json(result: ShowResult) -> dict[str, object]:
    """Return the keys of `auditwheel show --json` that scripts read."""
    outside: dict[str, str | None] = {lib.name: lib.location for lib in result.libraries if not lib.in_wheel}
    outside |= {need.name: None for library in result.libraries for need in library.needs if need.kind == "missing"}
    # As in auditwheel, the overall tag is that of the wheel as it is, not as it would be after a repair.
    if outside or not result.tags:
        tag = f"linux_{result.libraries[0].architectures[0]}"
    else:
        tag = next((tag for tag in result.tags if "linux_" in tag), result.tags[0])
    return {"wheel": result.path.name, "overall_tag": tag, "external_libs": outside}


def _may_be_pure(wheel: Path, args: Namespace) -> bool:
    """Return whether `wheel` may lack native code. One that names a platform has lost it, or has a false tag."""
    return bool(args.allow_pure_python_wheel) and wheel.name.endswith("-any.whl")


def _require_policy(tag: str) -> None:
    """Refuse a `--plat` that is not a known manylinux or musllinux policy.

    Any later version would be a true tag, so a typo would give a wheel that no installer takes.
    """
    claim, architectures = parse_claim(tag), SYSTEMS["linux"].architectures_of(tag)
    known = policies(claim[0], architectures[0]).versions if claim and architectures else ()
    if not claim or not known:
        hint = "Give a manylinux, musllinux or android tag, or `auto`."
        raise usage_error("--plat", f"{tag} is not supported by truewheel", hint)
    if claim[1] not in known:
        hint = f"Give `auto`, or a tag for {claim[0]} {', '.join(map(dotted, known))}."
        raise usage_error("--plat", f"{tag} is not a known policy", hint)


DIALECT = Dialect(_parser, _run)
