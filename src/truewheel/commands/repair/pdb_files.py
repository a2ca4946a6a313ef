"""Finds the PDB files of a repair's Windows binaries, which hold the debug information of Microsoft's linker."""

import ntpath
import os
import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from truewheel.binary.pe.codeview import CodeView, read_codeview
from truewheel.commands.repair.content import read_node
from truewheel.commands.repair.plan import Plan, PlannedMember
from truewheel.errors import Finding, new_finding
from truewheel.graph import Node
from truewheel.util.files import map_file, read_chunks
from truewheel.wheel import codec
from truewheel.wheel.wheelfile import Wheel


class Pdb(NamedTuple):
    """The PDB file that fits one binary."""

    binary: PlannedMember
    location: str  # A member's name, or a path on this machine.
    in_wheel: bool
    codeview: CodeView

    @property
    def name(self) -> str:
        """The file name that a debugger asks for."""
        return ntpath.basename(self.codeview.path)

    @property
    def store_path(self) -> str:
        """Its path in a symbol store, where the files of several builds do not collide."""
        return f"{self.name}/{self.codeview.guid.hex.upper()}{self.codeview.age:X}/{self.name}"

    def chunks(self, wheel: Wheel) -> Iterator[bytes]:
        """Yield its bytes."""
        if self.in_wheel:
            return wheel.archive.chunks(wheel.archive.members[self.location])
        return read_chunks(self.location, codec.CHUNK_BYTES)


def find_pdb_files(wheel: Wheel, plan: Plan) -> tuple[list[Pdb], list[Finding]]:
    """Return the binaries' PDB files, and a warning for each binary that has only another build's."""
    found, findings = [], []
    for member in plan.members:
        node = member.node
        if not node or node.images[0].system != "windows":
            continue
        codeview = read_codeview(read_node(wheel, node))
        if not codeview or not _is_plain_name(ntpath.basename(codeview.path)):
            continue
        candidates = [Pdb(member, *candidate, codeview) for candidate in _candidates(wheel, node, codeview)]
        if fitting := next((pdb for pdb in candidates if _fits(wheel, pdb)), None):
            found.append(fitting)
        elif candidates:
            cause = f"is from another build than {node.name}, so no debugger would take it"
            hint = "Keep the PDB file that the same link wrote."
            findings.append(new_finding("debug-files", candidates[0].location, cause, hint))
    return found, findings


def without_pdb_files(plan: Plan, pdb_files: list[Pdb]) -> Plan:
    """Take the wheel's own PDB files out of the plan."""
    moved = {pdb.location for pdb in pdb_files if pdb.in_wheel}
    return plan._replace(members=tuple(member for member in plan.members if member.original not in moved))


def with_pdb_files(plan: Plan, pdb_files: list[Pdb]) -> Plan:
    """Put each bundled DLL's PDB file beside it."""
    taken = {member.name.lower() for member in plan.members}
    added = []
    for pdb in pdb_files:
        name = posixpath.join(posixpath.dirname(pdb.binary.name), pdb.name)
        if not pdb.binary.original and name.lower() not in taken:
            taken.add(name.lower())
            added.append(PlannedMember(name, file=pdb.location))
    return plan._replace(members=(*plan.members, *added))


def _candidates(wheel: Wheel, node: Node, codeview: CodeView) -> Iterator[tuple[str, bool]]:
    """Yield the files that lie beside the binary, or where its linker wrote one, and whether each is in the wheel."""
    names = dict.fromkeys([ntpath.basename(codeview.path), f"{posixpath.splitext(node.name)[0]}.pdb"])
    paths = []
    if node.in_wheel:
        members = (posixpath.join(posixpath.dirname(node.location), name) for name in names)
        yield from ((member, True) for member in members if member in wheel.archive.members)
    else:
        paths = [os.path.join(os.path.dirname(node.location), name) for name in names]
    # To look at a network path, Windows would connect to whatever host the binary names.
    if os.path.isabs(codeview.path) and not codeview.path.replace("\\", "/").startswith("//"):
        paths.append(codeview.path)
    yield from ((path, False) for path in paths if os.path.isfile(path))


def _fits(wheel: Wheel, pdb: Pdb) -> bool:
    """Return whether the file has the binary's GUID, which it stores whole at the start of one of its blocks."""
    data = wheel.archive.read(wheel.archive.members[pdb.location]) if pdb.in_wheel else map_file(pdb.location)
    return data[:9] == b"Microsoft" and data.find(pdb.codeview.guid.bytes_le) >= 0


def _is_plain_name(name: str) -> bool:
    return name.lower().endswith(".pdb") and name.isprintable() and ":" not in name
