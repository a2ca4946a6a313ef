"""Says where each library in a process came from, and reports those that users will not have."""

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
class _Library:
    """A binary that a process had loaded."""

    path: str
    names: frozenset[str]  # The names by which a need may mean it.
    needs: frozenset[str]


class Origins:
    """Sorts loaded libraries by origin: the wheel, a dependency, Python, the system, an external, or outside."""

    def __init__(
        self,
        platform: Platform,
        machine: Machine,
        venv: Path,
        own: Mapping[Path, Sequence[Link]],
        external: Sequence[str],
    ) -> None:
        """Take the wheel's installed files as `own`, each with its links if it is a binary."""
        self._platform = platform
        self._machine = machine
        self._external = external
        self._venv = os.path.realpath(venv)
        self._own = {platform.normalize_name(str(path)): links for path, links in own.items()}
        self._libraries: dict[str, _Library | None] = {}

    def judge(self, reports: Iterable[Report], baseline: Report) -> tuple[list[Loaded], list[Finding]]:
        """Return every loaded library with its origin, and a finding for each that came from outside.

        `baseline` is the report of a process that imported nothing.
        """
        at_start = set(map(self._machine.host_path, baseline["libraries"]))
        origins: dict[str, Origin] = {}
        findings: list[Finding] = []
        for report in reports:
            files = [file for path in report["libraries"] if (file := self._library(self._machine.host_path(path)))]
            by_wheel, by_dependency = self._opened(report, files)
            known = self._origins(files, at_start | self.standard_modules(report), by_dependency - by_wheel)
            borrowed = dict(self._borrowed(files))
            # That Python has a library that the wheel opens does not mean that every user's Python does.
            for path in by_wheel - at_start:
                if known.get(path) == "interpreter":
                    del known[path]
            for file in files:
                origin = "outside" if file.path in borrowed else known.get(file.path, "outside")
                if origins.get(file.path) != "outside":
                    origins[file.path] = origin
                if origin == "outside":
                    findings.append(self._outside_finding(file, files, borrowed.get(file.path)))
        loaded = [Loaded(path, origin) for path, origin in sorted(origins.items())]
        return loaded, list({finding.file: finding for finding in findings}.values())

    def _opened(self, report: Report, files: Sequence[_Library]) -> tuple[set[str], set[str]]:
        """Return the paths that ctypes opened for the wheel's code, and those for a dependency's import."""
        by_wheel: set[str] = set()
        by_dependency: set[str] = set()
        for name, callers, is_importing in report["opened"]:
            path, *callers = map(self._machine.host_path, [name, *callers])
            opened = {
                file.path for file in files if file.path == path or self._platform.normalize_name(name) in file.names
            }
            if any(self._platform.normalize_name(caller) in self._own for caller in callers):
                by_wheel |= opened
            elif is_importing and self._is_inside(callers[-1], self._venv):
                by_dependency |= opened
        return by_wheel, by_dependency

    def _origins(self, files: Sequence[_Library], interpreter: set[str], by_dependency: set[str]) -> dict[str, Origin]:
        """Return the origin of each library that has an acceptable one, by path."""
        origins: dict[str, Origin] = dict.fromkeys(by_dependency, "dependency")
        origins |= {file.path: origin for file in files if (origin := self._direct_origin(file, interpreter))}
        by_name = {name: file for file in files for name in file.names}
        # A library takes the origin of the one that needs it, unless that is the wheel, which has to bring its own.
        queue = [file for file in files if origins.get(file.path, "wheel") != "wheel"]
        for user in queue:
            for name in sorted(user.needs):
                file = by_name.get(name)
                if file and file.path not in origins:
                    origins[file.path] = origins[user.path]
                    queue.append(file)
        return origins

    def _direct_origin(self, file: _Library, interpreter: set[str]) -> Origin | None:
        """Return the origin that a library's own path or name shows, whatever loaded it."""
        if self._platform.normalize_name(file.path) in self._own:
            return "wheel"
        if self._is_inside(file.path, self._venv):
            return "dependency"
        kind = self._platform.loaded_kind(file.path, file.names)
        if kind == "external" or any(is_external(self._platform, Need(name), self._external) for name in file.names):
            return "external"
        if kind == "system":
            return "system"
        return "interpreter" if file.path in interpreter else None

    def _borrowed(self, files: Sequence[_Library]) -> Iterator[tuple[str, str]]:
        """Yield each library that the wheel needs but took from outside, with the binary that needs it.

        It counts even if the interpreter happens to have loaded it too.
        """
        inside: set[str] = set()
        outside: dict[str, str] = {}
        for file in files:
            if self._is_inside(file.path, self._venv):
                inside |= file.names
            else:
                outside |= dict.fromkeys(file.names, file.path)
        for file in files:
            for link in self._own.get(self._platform.normalize_name(file.path), ()):
                name = self._platform.normalize_name(self._platform.file_name(link.need))
                if link.kind in ("missing", "wheel", "provided") and name in outside and name not in inside:
                    yield outside[name], re.sub(r"^.*/site-packages/", "", Path(file.path).as_posix())

    def _outside_finding(self, file: _Library, files: Sequence[_Library], user: str | None) -> Finding:
        users = [user] if user else [os.path.basename(other.path) for other in files if other.needs & file.names]
        when = f"for {users[0]}" if users else "at run time"
        cause = f"was loaded {when}, but did not come from the wheel"
        return new_finding("outside-library", file.path, cause, _HINT)

    def standard_modules(self, report: Report) -> set[str]:
        """Return the paths of the standard library's modules that the process imported."""
        prefix = self._machine.host_path(report["base_prefix"])
        paths = map(self._machine.host_path, report["modules"].values())
        return {path for path in paths if self._is_inside(path, prefix) and "-packages" not in path[len(prefix) :]}

    def _is_inside(self, path: str, folder: str) -> bool:
        return self._platform.normalize_name(path).startswith(self._platform.normalize_name(os.path.join(folder, "")))

    def _library(self, path: str) -> _Library | None:
        if path not in self._libraries:
            self._libraries[path] = self._read_library(path)
        return self._libraries[path]

    def _read_library(self, path: str) -> _Library | None:
        """Read a mapped file, or return None if it is not a binary. One that cannot be read is known by its name."""
        name, key = os.path.basename(path), self._platform.normalize_name
        try:
            node = host_node(name, path, path)
        except TruewheelError:
            is_data = path.endswith(" (deleted)") or path.startswith("/dev/")
            return None if is_data else _Library(path, names=frozenset([key(name)]), needs=frozenset())
        if node is None:
            return None
        names = frozenset(map(key, self._platform.own_names(node)))
        needs = frozenset(key(self._platform.file_name(need)) for image in node.images for need in image.needs)
        return _Library(path, names, needs)
