"""Applies `--backport` to a survey; or, without it, tells how low a backport could go.

platforms/linux/backport does the work. This module searches again when that bundles more, and words the outcome.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from truewheel.analysis.cpu import cpu_findings
from truewheel.analysis.resolver import resolve
from truewheel.analysis.survey import Survey, with_providers
from truewheel.config import Settings
from truewheel.errors import Finding, hint_with_options, new_finding, usage_error
from truewheel.errors.hints import LIB_PATH, Hint, Option
from truewheel.graph import Graph, Node
from truewheel.platforms.base import HostSearch, Requirement, reasons_for
from truewheel.platforms.linux import backport
from truewheel.platforms.linux.backport.table import FIRST_VERSIONS, OLDEST_FLOOR
from truewheel.platforms.linux.platform import Linux
from truewheel.platforms.linux.policy import NEVER
from truewheel.platforms.linux.tags import needed_glibc
from truewheel.results.show import BackportReach
from truewheel.util.text import abbreviate
from truewheel.util.versions import Version, dotted

_FLOOR_CODES = ("support", "no-policy")
_BLOCKERS_IN_A_HINT = 3


class _Job(NamedTuple):
    """A survey of binaries for glibc, and the way to resolve them again."""

    surveyed: Survey
    platform: Linux
    resolve: backport.Resolve


def with_backport(surveyed: Survey, settings: Settings, host: HostSearch) -> Survey:
    """Return the survey of the binaries as a repair with these settings will leave them.

    If they miss the declared floor and no backport was asked for, the errors say what one could do.
    """
    platform = surveyed.platform
    if not isinstance(platform, Linux) or platform.libc != "glibc":
        return surveyed
    job = _job(surveyed, settings, host)
    if not settings.backport:
        return _with_advice(job, settings) if job else surveyed
    floor = _declared_floor(settings)
    if job:
        return _backported(job, floor, settings)
    if platform.target.architectures[0] not in FIRST_VERSIONS:
        return _with_hint(surveyed, Hint("Only x86-64 and aarch64 can be backported."))
    return _without_floor_errors(surveyed)  # A library is missing, and that is all there is to say yet.


def backport_reach(surveyed: Survey, settings: Settings, host: HostSearch) -> BackportReach | None:
    """Return how low a backport could take the binaries; None if they are that low already, or are not for glibc."""
    if not (job := _job(surveyed, settings, host)) or (needed := needed_glibc(surveyed.graph)) <= OLDEST_FLOOR:
        return None
    lowest, failed = _lowest(job, needed)
    if not failed:
        return BackportReach(dotted(OLDEST_FLOOR), None, ())
    blockers = _by_urgency(failed.blockers)
    reasons = (reason for one in blockers for reason in reasons_for(failed.graph, [one], _first_system(one)))
    return BackportReach(dotted(lowest) if lowest else None, dotted(failed.floor), tuple(reasons))


def _job(surveyed: Survey, settings: Settings, host: HostSearch) -> _Job | None:
    """Return None if the binaries cannot be backported, or while a library is missing, since it might need anything."""
    platform, graph = surveyed.platform, surveyed.graph
    if not isinstance(platform, Linux) or platform.libc != "glibc" or any(graph.all_links("missing")):
        return None
    if platform.target.architectures[0] not in FIRST_VERSIONS:
        return None
    inputs = [node for node in graph.links if node.in_wheel] or list(graph.links)[:1]

    @cache
    def resolve_with(private: frozenset[str]) -> Graph:
        return resolve(inputs, platform.backporting(private, {}), settings.external, host, known=list(graph.links))

    return _Job(surveyed, platform, resolve_with)


def _declared_floor(settings: Settings) -> Version:
    floor = settings.support.get("glibc")
    if not floor:
        hint = Hint("Name the oldest glibc to run on, as in ", Option("--support", "glibc=2.28"), ".")
        raise usage_error("--backport", "needs a glibc to go down to", hint)
    if floor < OLDEST_FLOOR:
        hint = Hint("Use ", Option("--support", f"glibc={dotted(OLDEST_FLOOR)}"), " or later.")
        raise usage_error("--backport", f"goes down to glibc {dotted(OLDEST_FLOOR)}, not {dotted(floor)}", hint)
    return floor[:2]


def _backported(job: _Job, floor: Version, settings: Settings) -> Survey:
    surveyed = job.surveyed
    done = backport.attempt(surveyed.graph, floor, job.resolve)
    if not (done.changes or done.private or done.blockers):
        return surveyed
    if done.blockers or done.lacking:
        rest = _without_floor_errors(surveyed)
        return rest._replace(findings=(*rest.findings, *(_lacking(done) if done.lacking else _refusals(job, done))))

    others = [finding for finding in surveyed.findings if finding not in surveyed.verdict.findings]
    platform = job.platform.backporting(done.private, backport.edits_of(done), floor)
    verdict = platform.judge(with_providers(done.graph, platform), settings.support)
    if done.private:
        others += cpu_findings(job.resolve(done.private), platform.target.wheel, settings.support)
    findings = tuple(dict.fromkeys((*others, *verdict.findings)))
    return Survey(platform, done.graph, verdict, findings, backport.summary(done))


def _lowest(job: _Job, needed: Version, above: Version = ()) -> tuple[Version | None, backport.Attempt | None]:
    """Return the lowest floor below `needed` that a backport reaches, and the attempt at the next one down."""
    graph, failed = job.surveyed.graph, None
    for floor in job.platform.policies.versions:
        if floor < OLDEST_FLOOR or floor <= above:
            continue
        if floor >= needed:
            break
        done = backport.attempt(graph, floor, job.resolve)
        absent = [
            Requirement(NEVER, node, f"a newer {link.need.name} to bundle, which is not at hand")
            for node, link in done.lacking
        ]
        if not done.blockers and not absent:
            return floor, failed
        failed = done._replace(blockers=[*done.blockers, *absent])
    return None, failed


def _without_floor_errors(surveyed: Survey) -> Survey:
    errors = [finding for finding in surveyed.verdict.findings if finding.code in _FLOOR_CODES]
    return surveyed._replace(findings=tuple(finding for finding in surveyed.findings if finding not in errors))


def _lacking(failed: backport.Attempt) -> Iterator[Finding]:
    """Report each library that a backport must bundle and cannot."""
    for name, link in {link.need.name: link for _, link in failed.lacking}.items():
        why = f"glibc {dotted(failed.floor)}'s systems have too old a build of it"
        if name not in failed.private:
            why = "a bundled system library needs it"
        if link.kind == "missing":
            cause = f"must be bundled, since {why}, but it was not found"
            sysroot = Option("--sysroot", placeholder="DIR")
            hint = Hint("Add the folder of the one that it was built with, with ", LIB_PATH, " or ", sysroot, ".")
            yield new_finding("missing-library", name, cause, hint)
        else:
            cause = f"must be bundled, since {why}, but it is declared to come from outside the wheel"
            yield new_finding(
                "not-backportable", name, cause, "Do not name it as external, or as another's to provide."
            )


def _refusals(job: _Job, failed: backport.Attempt) -> Iterator[Finding]:
    """Report all that stands in the way of a backport, with one finding for each file."""
    needed = needed_glibc(job.surveyed.graph)
    lowest, _ = _lowest(job, needed, above=failed.floor)
    reached = lowest or needed
    hint = Hint(f"Build that file without it, or on a system with glibc {dotted(failed.floor)}.")
    if reached != NEVER:
        hint = Hint(hint, " Or give up the older systems, with ", Option("--support", f"glibc={dotted(reached)}"), ".")
    by_node: dict[Node, list[str]] = {}
    for blocker in failed.blockers:
        by_node.setdefault(blocker.node, []).append(blocker.needs)
    for node, needs in by_node.items():
        chain = " → ".join(failed.graph.chain(node))
        cause = f"cannot be backported to glibc {dotted(failed.floor)}: {chain} needs {', '.join(sorted(needs))}"
        yield new_finding("not-backportable", node.name, cause, hint)


def _with_advice(job: _Job, settings: Settings) -> Survey:
    """Add to the errors about the declared floor what a backport could do about it."""
    declared = settings.support.get("glibc")
    if not declared or (needed := needed_glibc(job.surveyed.graph)) <= declared:
        return job.surveyed
    lowest, failed = _lowest(job, needed)
    option = Option("--backport")
    if lowest and lowest <= declared:
        advice = Hint("Or build nothing again, and pass ", option, f", which can go down to glibc {dotted(lowest)}")
    elif lowest:
        advice = Hint(option, f" can go down only to glibc {dotted(lowest)}")
    else:
        advice = Hint(option, " cannot help")
    if failed:
        needs = list(dict.fromkeys(blocker.needs for blocker in _by_urgency(failed.blockers)))
        advice = Hint(advice, f"; {dotted(failed.floor)} is blocked by {abbreviate(needs, _BLOCKERS_IN_A_HINT)}")
    return _with_hint(job.surveyed, Hint(advice, "."))


def _with_hint(surveyed: Survey, advice: Hint) -> Survey:
    """Add `advice` to the hint of the last error about the floor. There may be a screenful of them."""
    errors = [finding for finding in surveyed.verdict.findings if finding.code in _FLOOR_CODES]
    if not errors:
        return surveyed
    advised = replace(errors[-1], hint=Hint(hint_with_options(errors[-1]), " ", advice))
    return surveyed._replace(findings=tuple(advised if one is errors[-1] else one for one in surveyed.findings))


def _by_urgency(blockers: Sequence[Requirement]) -> list[Requirement]:
    return sorted(blockers, key=lambda blocker: blocker.version, reverse=True)


def _first_system(blocker: Requirement) -> str:
    return "" if blocker.version == NEVER else f"glibc {dotted(blocker.version)}"
