"""One wheel, installed for one interpreter, and the evidence that is gathered about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from truewheel.analysis.survey import Survey
from truewheel.commands.verify.clean_env import CleanEnv, ProbeResult
from truewheel.commands.verify.interpreter import Interpreter
from truewheel.commands.verify.origins import Origins
from truewheel.commands.verify.reports import Report
from truewheel.commands.verify.targets import Targets, find_targets
from truewheel.config import Settings
from truewheel.errors import Finding
from truewheel.graph import Graph, Link, Node
from truewheel.platforms.base import Platform
from truewheel.results import Unexamined
from truewheel.util.limits import MIB
from truewheel.util.parallel import run_in_order
from truewheel.wheel import places
from truewheel.wheel.wheelfile import Wheel


@dataclass
class Installation:
    """What each step of a verification works on, and adds to."""

    wheel: Wheel
    survey: Survey | None  # None for a pure Python wheel.
    platform: Platform
    settings: Settings
    interpreter: Interpreter
    python: Sequence[str]  # The command that starts the environment's Python, apart from the runner.
    clean_env: CleanEnv  # Its seal widens if a dependency or an external needs more of this machine.

    reports: list[Report] = field(default_factory=list)  # Of the processes whose libraries are to be judged.
    exercised: list[str] = field(default_factory=list)
    beside: list[str] = field(default_factory=list)  # The other projects that it was imported with.
    not_examined: list[Unexamined] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    moved_programs: dict[Node, Path] = field(default_factory=dict)  # Those in whose place a launcher stands.

    @property
    def has_failed(self) -> bool:
        """Tell whether any finding so far is an error."""
        return any(finding.severity == "error" for finding in self.findings)

    @cached_property
    def graph(self) -> Graph:
        """Return the wheel's graph, which for a pure Python wheel is empty."""
        return self.survey.graph if self.survey else Graph({}, (), (), {})

    @cached_property
    def targets(self) -> Targets:
        """Return what there is to import and load."""
        return find_targets(self.wheel, self.graph.links, self.settings.skip)

    @cached_property
    def site(self) -> Path:
        """Return the environment's site-packages."""
        return self.interpreter.machine.site_in(self.clean_env.venv)

    @property
    def launchers(self) -> Path:
        """Return a folder for scripts that come first on the tests' PATH."""
        return self.clean_env.folder / "launchers"

    @cached_property
    def origins(self) -> Origins:
        """Return the judge of where loaded libraries came from."""
        sources = (self.wheel.place_of(name) for name in self.wheel.archive.members if name.endswith(".py"))
        own: dict[Path, Sequence[Link]] = dict.fromkeys(map(self.path_of, sources), ())
        own |= {self.path_of(node.place).resolve(): links for node, links in self.graph.links.items()}
        own |= {path.resolve(): self.graph.links[node] for node, path in self.moved_programs.items()}
        return Origins(self.platform, self.interpreter, self.clean_env.folder, own, self.settings.external)

    def path_of(self, place: str) -> Path:
        """Return the path at which a place was installed."""
        if places.in_site(place):
            return self.site / places.in_site_path(place)
        if place.startswith(f"{self.wheel.scripts}/"):
            scripts = self.interpreter.machine.python_in(self.clean_env.venv).parent
            return scripts / place.removeprefix(f"{self.wheel.scripts}/")
        return self.clean_env.venv / place.removeprefix(f"{places.ROOT}/")

    def file_of(self, node: Node) -> Path:
        """Return the path at which one of the wheel's binaries now is."""
        return self.moved_programs.get(node) or self.path_of(node.place)

    def probe(self, steps: Sequence[str], clean_env: CleanEnv | None = None) -> ProbeResult:
        """Take the steps in a new process of the environment's Python."""
        return (clean_env or self.clean_env).probe(self.python, steps)

    def probe_each(self, step_lists: Sequence[Sequence[str]]) -> Iterator[ProbeResult]:
        """Take each list of steps in a process of its own, several at a time, and yield the results in order."""
        return run_in_order(((MIB, partial(self.probe, steps)) for steps in step_lists), self.settings.jobs)
