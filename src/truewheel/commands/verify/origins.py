"""Says where each library in a process came from, and reports those that users will not have."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from truewheel.analysis.host import host_node
from truewheel.analysis.resolver import is_external
from truewheel.binary.image import Need
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.reports import Report
from truewheel.errors import Finding, TruewheelError, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Link
from truewheel.platforms.base import Platform
from truewheel.results.verify import Loaded, Origin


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
        interpreter: Interpreter,
        folder: Path,
        own: Mapping[Path, Sequence[Link]],
        external: Sequence[str],
    ) -> None:
        """Take the wheel's files as `own`, each with its links if it is a binary. All installs are in `folder`."""
        self._platform = platform
        self._host_path = functools.cache(interpreter.machine.host_path)
        self._at_start = set(map(self._host_path, interpreter.libraries))
        self._prefix = self._host_path(interpreter.prefix)
        self._standard_folders = set(map(self._host_path, interpreter.standard_folders))
        self._external = external
        self._folder = os.path.realpath(folder)
        self._own = {platform.normalize_name(str(path)): links for path, links in own.items()}
        # Python may have loaded its own copy of a library that the wheel has too, such as a C runtime on Windows.
        from_python = (
            link.need for links in own.values() for link in links if link.kind == "interpreter" or _is_at_hand(link)
        )
        self._from_python = {platform.normalize_name(platform.file_name(need)) for need in from_python}
        self._libraries: dict[str, _Library | None] = {}

    def judge(self, reports: Iterable[Report]) -> tuple[list[Loaded], list[Finding]]:
        """Return every loaded library with its origin, and a finding for each that came from outside."""
        origins: dict[str, Origin] = {}
        findings: list[Finding] = []
        for report in reports:
            paths = dict.fromkeys(map(self._host_path, report.libraries))
            files = [file for path in paths if (file := self._library(path))]
            by_wheel, by_dependency = self._opened(report, files)
            known = self._origins(report, files, by_dependency - by_wheel)
            borrowed = dict(self._borrowed(files))
            # That Python has a library that the wheel opens does not mean that every user's Python does.
            for path in by_wheel - self._at_start:
                if known.get(path) == "interpreter":
                    del known[path]
            for file in files:
                origin = "outside" if file.path in borrowed else known.get(file.path, "outside")
                if origins.get(file.path) != "outside":
                    origins[file.path] = origin
                if origin == "outside":
                    findings.append(self._outside_finding(file, files, report, borrowed.get(file.path)))
            findings += self._development_names(report, known)
        loaded = [Loaded(path, origin) for path, origin in sorted(origins.items())]
        by_file: dict[str, Finding] = {}
        for finding in sorted(findings, key=lambda finding: finding.severity != "error"):
            by_file.setdefault(finding.file, finding)
        return loaded, list(by_file.values())

    def _opened(self, report: Report, files: Sequence[_Library]) -> tuple[set[str], set[str]]:
        """Return the paths that the wheel's code opened, and those that ctypes opened for a dependency's import."""
        by_wheel = {self._host_path(load.path) for load in report.loads if load.path and self.is_own(load.requester)}
        by_dependency: set[str] = set()
        for name, callers, is_importing in report.opened:
            opened = {file.path for file in files if self._may_be(name, file)}
            opened |= {self._host_path(load.path) for load in report.loads if load.path and load.name == name}
            if any(map(self.is_own, callers)):
                by_wheel |= opened
            elif is_importing and self._is_inside(self._host_path(callers[-1]), self._folder):
                by_dependency |= opened
        return by_wheel, by_dependency

    def _origins(self, report: Report, files: Sequence[_Library], by_dependency: set[str]) -> dict[str, Origin]:
        """Return the origin of each library that has an acceptable one, by path."""
        origins: dict[str, Origin] = dict.fromkeys(by_dependency, "dependency")
        origins |= {file.path: origin for file in files if (origin := self._direct_origin(file))}
        # A name may have several files: macOS loads Python's libcrypto beside the wheel's.
        by_name: dict[str, list[_Library]] = {}
        for file in files:
            for name in file.names:
                by_name.setdefault(name, []).append(file)
        plugins: dict[str, list[_Library]] = {}
        for load in report.loads:
            if load.path and (plugin := self._library(self._host_path(load.path))):
                plugins.setdefault(self._host_path(load.requester), []).append(plugin)
        # A library takes the origin of the one that needs it, unless that is the wheel, which has to bring its own.
        queue = [file for file in files if origins.get(file.path, "wheel") != "wheel"]
        for user in queue:
            used = [file for name in sorted(user.needs) for file in by_name.get(name, ())]
            # Python and a dependency, such as cffi, may open a library on the wheel's behalf. These two do not.
            if origins[user.path] in ("system", "external"):
                used += plugins.get(user.path, ())
            for file in used:
                if file.path not in origins:
                    origins[file.path] = origins[user.path]
                    queue.append(file)
        return origins

    def _development_names(self, report: Report, origins: Mapping[str, Origin]) -> Iterator[Finding]:
        """Report the system libraries that the wheel opened under a name that the tag does not promise."""
        by_ctypes = {opened.name for opened in report.opened if any(map(self.is_own, opened.callers))}
        for name, requester, path in report.loads:
            is_system = path and origins.get(self._host_path(path)) == "system"
            is_wheels = name in by_ctypes or self.is_own(requester)
            if is_system and is_wheels and name.endswith(".so") and not self._platform.loaded_kind(name, [name]):
                cause = "was opened by a name that only a development package installs"
                hint = (
                    "Open it by its run-time name, which has a version after `.so`, unless the code falls back on that."
                )
                yield new_finding("outside-library", path, cause, hint, severity="warning")

    def _may_be(self, name: str, file: _Library) -> bool:
        return file.path == self._host_path(name) or self._platform.normalize_name(name) in file.names

    def is_own(self, path: str) -> bool:
        """Tell whether a file is one of the wheel's modules or binaries."""
        return self._platform.normalize_name(self._host_path(path)) in self._own

    def _direct_origin(self, file: _Library) -> Origin | None:
        """Return the origin that a library's own path or name shows, whatever loaded it."""
        if self._platform.normalize_name(file.path) in self._own:
            return "wheel"
        if self._is_inside(file.path, self._folder):
            return "dependency"
        kind = self._platform.loaded_kind(file.path, file.names)
        if kind == "external" or any(is_external(self._platform, Need(name), self._external) for name in file.names):
            return "external"
        if kind == "system":
            return "system"
        if file.names & self._from_python and self._is_inside(file.path, self._prefix):
            return "interpreter"  # Such as a C runtime that every Python for Windows ships, and need not load itself.
        if file.path.endswith(".exe") and os.path.dirname(file.path) == self._prefix:
            return "interpreter"  # An environment may start it under another of its names, such as python3.14t.exe.
        is_module = file.path.endswith((".so", ".pyd")) and os.path.dirname(file.path) in self._standard_folders
        return "interpreter" if is_module or file.path in self._at_start else None

    def _borrowed(self, files: Sequence[_Library]) -> Iterator[tuple[str, str]]:
        """Yield each library that the wheel needs but took from outside, with the binary that needs it.

        It counts even if the interpreter happens to have loaded it too, unless the wheel's own copy would have served.
        """
        inside: set[str] = set()
        outside: dict[str, str] = {}
        for file in files:
            if self._is_inside(file.path, self._folder):
                inside |= file.names
            else:
                outside |= dict.fromkeys(file.names, file.path)
        for file in files:
            for link in self._own.get(self._platform.normalize_name(file.path), ()):
                name = self._platform.normalize_name(self._platform.file_name(link.need))
                if link.kind not in ("missing", "wheel", "provided") or name not in outside or name in inside:
                    continue
                if not (_is_at_hand(link) and self._is_inside(outside[name], self._prefix)):
                    yield outside[name], _in_site(file.path)

    def _outside_finding(self, file: _Library, files: Sequence[_Library], report: Report, user: str | None) -> Finding:
        users = [user] if user else [os.path.basename(other.path) for other in files if other.needs & file.names]
        openers = [load.requester for load in report.loads if load.path and self._host_path(load.path) == file.path]
        openers += [caller for opened in report.opened if self._may_be(opened.name, file) for caller in opened.callers]
        opener = next(filter(self.is_own, openers), None)
        when = f"for {users[0]}" if users else "at run time" + (f" by {_in_site(opener)}" if opener else "")
        cause = f"was loaded {when}, but did not come from the wheel"
        stem = os.path.basename(file.path).partition(".")[0]
        start = self._platform.normalize_name(f"{stem}.")
        shipped = (path for path, links in self._own.items() if links and os.path.basename(path).startswith(start))
        if not users and (twin := next(shipped, None)):
            hint = f"The wheel has {_in_site(twin)}. Have the loader open that by its path, or ship it where it looks."
            # A failed load may leave behind what it had found so far, which says nothing of one that succeeds.
            is_left_over = report.raised and not openers
            return new_finding("outside-library", file.path, cause, hint, severity="warning" if is_left_over else None)
        external = Option("--external", f"{stem}.*")
        hint = Hint("Run `truewheel repair` to bundle it. If users' machines provide it, use ", external, ".")
        return new_finding("outside-library", file.path, cause, hint)

    def is_standard(self, path: str) -> bool:
        """Tell whether a module's file is the standard library's."""
        return self._is_inside(path, self._prefix) and "-packages" not in path[len(self._prefix) :]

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
            # A file that is gone was made by the process itself, as a compiler that runs at import does.
            is_own_work = path.startswith("/dev/") or (path.startswith("/") and not os.path.exists(path))
            return None if is_own_work else _Library(path, names=frozenset([key(name)]), needs=frozenset())
        if node is None:
            return None
        names = frozenset(map(key, self._platform.own_names(node)))
        needs = frozenset(key(self._platform.file_name(need)) for image in node.images for need in image.needs)
        return _Library(path, names, needs)


def _in_site(path: str) -> str:
    return re.sub(r"^.*/site-packages/", "", path.replace("\\", "/"))


def _is_at_hand(link: Link) -> bool:
    """Return whether the wheel has a library where the loader finds it."""
    return link.kind == "wheel" and link.reachable
