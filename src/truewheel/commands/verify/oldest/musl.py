"""Has musl's loader link a musllinux wheel's binaries, on a machine that has no Python for musl."""

import os
import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from truewheel.analysis.survey import Survey
from truewheel.commands.verify.conclusion import false_tags, status_of
from truewheel.commands.verify.oldest.choice import NeverAvailableError, UnavailableError
from truewheel.commands.verify.seal.contents import traced_files
from truewheel.config import Settings
from truewheel.errors import Finding, new_finding
from truewheel.graph import Node
from truewheel.platforms.auditing import is_python_symbol, loaded_with
from truewheel.platforms.linux.libc import is_part_of_libc
from truewheel.platforms.linux.machine import host_glibc
from truewheel.results import Unexamined
from truewheel.results.verify import Verification
from truewheel.util import limits, processes
from truewheel.util.files import scratch_folder
from truewheel.util.text import abbreviate
from truewheel.wheel.wheelfile import Wheel

_FAULT = re.compile(r"^Error (?:relocating .*: (\S+): symbol not found|.*)$", re.MULTILINE)
_MOST_FAULTS = 10


def link_with_musl(wheel: Wheel, survey: Survey, settings: Settings) -> Verification:
    """Return what the loader makes of each binary that no other one needs."""
    arch = survey.platform.target.architectures[0]
    loader = f"/lib/ld-musl-{arch}.so.1"
    if not host_glibc() and sys.platform == "linux":
        raise NeverAvailableError("no old musl can be fetched", "Verify it on the oldest Alpine that it is for.")
    if not os.path.exists(loader):
        raise UnavailableError(f"a musl wheel takes {loader} here", "Install it, such as with Debian's package `musl`.")
    roots = [node for node in survey.graph.roots if not any(fnmatchcase(node.location, glob) for glob in settings.skip)]
    blocked = [node for node in roots if _needs_more_than_musl(survey, node, arch)]
    linked: list[Node] = []
    findings: list[Finding] = []
    with scratch_folder() as folder:
        _unpack(wheel, list(survey.graph.links), folder)
        faults = {node: _link(loader, folder, node, []) for node in roots if node not in blocked}
        hosts = [node for node, found in faults.items() if not found and not node.is_program]
        for node, found in faults.items():
            # A plugin counts on what its package has loaded.
            if found and (node.is_program or _link(loader, folder, node, hosts)):
                cause = "cannot be linked by musl's loader:\n" + "\n".join(found[:_MOST_FAULTS])
                findings.append(
                    new_finding("load-failure", node.location, cause, "Run `truewheel check` for the cause.")
                )
            else:
                linked.append(node)
    not_examined = [Unexamined("its Python code, its tests and its start-up code", "no Python for musl can be fetched")]
    if blocked:
        names = abbreviate([node.location for node in blocked])
        not_examined.append(Unexamined(names, "it needs a library that neither the wheel nor musl has"))
    if not findings:
        findings += false_tags(wheel, survey)
    if not findings and (blocked or not linked or settings.test or any(node.is_extension for node in roots)):
        cause = "was only linked, and cannot be imported or tested without a Python for musl"
        hint = "Verify it on a musl system, such as Alpine."
        findings.append(new_finding("cannot-run", wheel.archive.path.name, cause, hint))
    return Verification(
        python=loader,
        description=f"musl's loader, Linux {arch}",
        status=status_of(findings),
        exercised=tuple(node.location for node in linked),
        loaded=(),
        tested=False,
        findings=tuple(findings),
        cpu=arch,
        oldest=True,
        not_examined=tuple(not_examined),
    )


def _needs_more_than_musl(survey: Survey, node: Node, arch: str) -> bool:
    links = (link for _, link in loaded_with(survey.graph, node, arch) if link.kind not in ("wheel", "missing"))
    return not all(is_part_of_libc(link.need.name, "musl") for link in links)


def _unpack(wheel: Wheel, nodes: Sequence[Node], folder: Path) -> None:
    for node in nodes:
        (folder / node.place).parent.mkdir(parents=True, exist_ok=True)
        with (folder / node.place).open("wb") as file:
            file.writelines(wheel.archive.chunks(wheel.archive.members[node.location]))


def _link(loader: str, folder: Path, node: Node, preloaded: Sequence[Node]) -> list[str]:
    """Return what is wrong with a binary. With `--list` the loader binds every symbol, and runs nothing."""
    preload = ["--preload", ":".join(other.place for other in preloaded)] if preloaded else []
    command = [loader, *preload, "--list", str(folder / node.place)]
    process = processes.run(command, env={}, cwd=folder, timeout=limits.IMPORT_SECONDS)
    if "Not a valid dynamic program" in process.output and not node.images[0].needs:
        return []  # A static program has nothing to link.
    errors = list(_FAULT.finditer(process.output))
    faults = [error[0] for error in errors if node.is_program or not is_python_symbol(error[1] or "")]
    outside = [path for path in traced_files(process.output).values() if not path.startswith((loader, str(folder)))]
    faults += [f"{path} was loaded, but did not come from the wheel" for path in outside]
    if process.status != 0 and not errors:
        faults.append(process.tail(1) or process.describe_exit())
    return [fault.replace(f"{folder}/", "") for fault in faults]
