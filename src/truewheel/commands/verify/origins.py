"""Says where each library in a process came from, and objects to those that users will not have."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.analysis.resolver import host_node, is_external
from truewheel.binary.image import Need
from truewheel.commands.verify.clean_env import Report
from truewheel.errors import Finding, TruewheelError, new_finding
from truewheel.graph import Link
from truewheel.platforms.base import Platform
from truewheel.platforms.machine import Machine
from truewheel.results import Loaded, Origin

_HINT = "Run `truewheel repair` to bundle it. If users' machines provide it, use `truewheel repair --external GLOB`."


@dataclass(frozen=True)
class _File:
    path: str
    names: frozenset[str]
    needs: frozenset[str]


class Origins:
    def __init__(
        self,
        platform: Platform,
        machine: Machine,
        environment: Path,
        own: Mapping[Path, Sequence[Link]],
        external: Sequence[str],
    ) -> None:
        """`own` has each installed file of the wheel's, with its links if it is a binary."""
        self._platform = platform
        self._machine = machine
        self._external = external
        self._environment = os.path.realpath(environment)
        self._own = {platform.key(str(path)): links for path, links in own.items()}
        self._files: dict[str, _File | None] = {}

    def judge(self, reports: Iterable[Report], baseline: Report) -> tuple[list[Loaded], list[Finding]]:
        """`baseline` is from a process that imported nothing."""
        at_start = set(map(self._machine.host_path, baseline["libraries"]))
        origins: dict[str, Origin] = {}
        findings: list[Finding] = []
        for report in reports:
            files = [file for path in report["libraries"] if (file := self._file(self._machine.host_path(path)))]
            by_wheel, by_dependency = self._opened(report, files)
            found = self._origins(files, at_start | self._standard_modules(report), by_dependency - by_wheel)
            borrowed = dict(self._borrowed(files))
            # That Python has such a library here does not mean that every user's Python does.
            found = {
                path: kind for path, kind in found.items() if kind != "interpreter" or path not in by_wheel - at_start
            }
            for file in files:
                origin = "outside" if file.path in borrowed else found.get(file.path, "outside")
                if origins.get(file.path) != "outside":
                    origins[file.path] = origin
                if origin == "outside":
                    findings.append(self._objection(file, files, borrowed.get(file.path)))
        loaded = [Loaded(path, origin) for path, origin in sorted(origins.items())]
        return loaded, list({finding.file: finding for finding in findings}.values())

    def _opened(self, report: Report, files: Sequence[_File]) -> tuple[set[str], set[str]]:
        """What ctypes opened for the wheel's code, and for a dependency as that was imported."""
        by_wheel: set[str] = set()
        by_dependency: set[str] = set()
        for name, callers, is_importing in report["opened"]:
            path, *callers = map(self._machine.host_path, [name, *callers])
            opened = {file.path for file in files if file.path == path or self._platform.key(name) in file.names}
            if any(self._platform.key(caller) in self._own for caller in callers):
                by_wheel |= opened
            elif is_importing and self._is_inside(callers[-1], self._environment):
                by_dependency |= opened
        return by_wheel, by_dependency

    def _origins(self, files: Sequence[_File], interpreter: set[str], by_dependency: set[str]) -> dict[str, Origin]:
        origins: dict[str, Origin] = dict.fromkeys(by_dependency, "dependency")
        origins |= {file.path: origin for file in files if (origin := self._own_origin(file, interpreter))}
        by_name = {name: file for file in files for name in file.names}
        # What the others load in turn is their affair. The wheel has to bring its own.
        queue = [file for file in files if origins.get(file.path, "wheel") != "wheel"]
        for user in queue:
            for file in (by_name[name] for name in sorted(user.needs) if name in by_name):
                if file.path not in origins:
                    origins[file.path] = origins[user.path]
                    queue.append(file)
        return origins

    def _own_origin(self, file: _File, interpreter: set[str]) -> Origin | None:
        if self._platform.key(file.path) in self._own:
            return "wheel"
        if self._is_inside(file.path, self._environment):
            return "dependency"
        kind = self._platform.loaded_kind(file.path, file.names)
        if kind == "external" or any(is_external(self._platform, Need(name), self._external) for name in file.names):
            return "external"
        if kind == "system":
            return "system"
        return "interpreter" if file.path in interpreter else None

    def _borrowed(self, files: Sequence[_File]) -> Iterator[tuple[str, str]]:
        """Libraries that the wheel needs and lacks, even if the interpreter happens to have loaded them too."""
        outside = {name: f.path for f in files for name in f.names if not self._is_inside(f.path, self._environment)}
        inside = {name for f in files for name in f.names if self._is_inside(f.path, self._environment)}
        for file in files:
            for link in self._own.get(self._platform.key(file.path), ()):
                name = self._platform.key(self._platform.file_name(link.need))
                if link.kind in ("missing", "wheel", "provided") and name in outside and name not in inside:
                    yield outside[name], re.sub(r"^.*/site-packages/", "", Path(file.path).as_posix())

    def _objection(self, file: _File, files: Sequence[_File], user: str | None) -> Finding:
        users = [user] if user else [os.path.basename(f.path) for f in files if f.needs & file.names]
        cause = f"was loaded {f'for {users[0]}' if users else 'at run time'}, but did not come from the wheel"
        return new_finding("outside-library", file.path, cause, _HINT)

    def _standard_modules(self, report: Report) -> set[str]:
        prefix = self._machine.host_path(report["base_prefix"])
        paths = map(self._machine.host_path, report["modules"].values())
        return {path for path in paths if self._is_inside(path, prefix) and "-packages" not in path[len(prefix) :]}

    def _is_inside(self, path: str, folder: str) -> bool:
        return self._platform.key(path).startswith(self._platform.key(os.path.join(folder, "")))

    def _file(self, path: str) -> _File | None:
        """None for a mapped file that is not a binary. One that cannot be read here is known by its name."""
        if path not in self._files:
            name, key = os.path.basename(path), self._platform.key
            try:
                node = host_node(name, path, path)
            except TruewheelError:
                is_data = path.endswith(" (deleted)") or path.startswith("/dev/")
                self._files[path] = None if is_data else _File(path, frozenset([key(name)]), frozenset())
            else:
                self._files[path] = (
                    None
                    if node is None
                    else _File(
                        path,
                        frozenset(map(key, self._platform.own_names(node))),
                        frozenset(key(self._platform.file_name(need)) for image in node.images for need in image.needs),
                    )
                )
        return self._files[path]
