"""Works out, from file names alone, who can install two releases, and which wheel of each they get."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from truewheel.analysis.interpreters import Interpreter, first_allowed, interpreters_for, preference
from truewheel.platforms.registry import system_of_tag
from truewheel.results.diff import Delta
from truewheel.util.versions import Version, dotted, version_numbers
from truewheel.wheel.wheelfile import WheelName


class Offer(NamedTuple):
    """What an installer knows of a wheel before it downloads it."""

    file_name: str
    name: WheelName
    requires_python: str
    size: int | None


class Host(NamedTuple):
    """A kind of machine that no other kind's wheels install on."""

    title: str  # Such as "Linux x86_64 (musl)".
    system: str  # Such as "Linux".
    floored: str  # What its tags set a floor on, such as "musl".


# Where only a pure wheel installs.
_ELSEWHERE = Host("other platforms", "other platforms", "")


class _Choice(NamedTuple):
    """A wheel that one kind of user can install, if their system is no older than `floor`."""

    offer: Offer
    floor: Version | None
    rank: tuple[object, ...]  # An installer takes the highest.

    @property
    def is_pure(self) -> bool:
        return "any" in self.offer.name.platforms


_User = tuple[Host, Interpreter]
_Choices = Mapping[_User, Sequence[_Choice]]


class Comparison(NamedTuple):
    """How the users of two releases differ."""

    changes: list[Delta]
    pairs: dict[tuple[Offer, Offer], set[Host]]  # The old and the new wheel of some user, and those users' machines.


def compare_audiences(old: Sequence[Offer], new: Sequence[Offer]) -> Comparison:
    """Find the platforms and Pythons that are gained and lost, the floors that move, and the wheels that correspond."""
    interpreters = interpreters_for(offer.name for offer in (*old, *new))
    # Variants of a project are distributions of their own, and no user of one gets another.
    has_variants = any(len({offer.name.distribution for offer in side}) > 1 for side in (old, new))
    floors = {offer: _floors(offer.name, has_variants) for offer in (*old, *new)}
    hosts = sorted({host for by_host in floors.values() for host in by_host})
    before, after = (_choices(side, floors, hosts, interpreters) for side in (old, new))
    changes = [
        *_only_in(before, after, "removed"),
        *_only_in(after, before, "added"),
        *_later_micros(before, after),
        *_floor_changes(before, after),
        *_lost_promises(before, after),
        *_fallbacks(before, after),
    ]
    pairs: dict[tuple[Offer, Offer], set[Host]] = {}
    for user in filter(after.__contains__, before):
        for version in sorted({choice.floor or () for choice in (*before[user], *after[user])}):
            was, now = _installed(before[user], version), _installed(after[user], version)
            if was and now:
                pairs.setdefault((was.offer, now.offer), set()).add(user[0])
    return Comparison(changes, pairs)


def _floors(name: WheelName, has_variants: bool) -> dict[Host, Version | None]:
    """Return the machines that a wheel's tags name, each with the oldest version that they admit."""
    floors: dict[Host, Version | None] = {}
    variant = ", ".join(filter(None, (name.distribution if has_variants else "", name.variant_label)))
    for tag in name.platforms:
        for host, floor in _hosts_of(tag):
            host = host._replace(title=f"{host.title} [{variant}]") if variant else host
            floors[host] = min(filter(None, (floors.get(host), floor)), default=None)
    return floors


def _hosts_of(tag: str) -> Iterator[tuple[Host, Version | None]]:
    if system := system_of_tag(tag):
        for arch in system.architectures_of(tag):
            floored, floor = system.floor_of(tag, arch)
            remark = "" if floored == system.title else f" ({floored})"
            yield Host(f"{system.title} {system.machine_name(tag, arch)}{remark}", system.title, floored), floor
    else:
        yield _ELSEWHERE if tag == "any" else Host(tag, tag, ""), None


def _choices(
    offers: Sequence[Offer],
    floors: Mapping[Offer, Mapping[Host, Version | None]],
    hosts: Sequence[Host],
    interpreters: Sequence[Interpreter],
) -> _Choices:
    """Return the wheels that each kind of user can choose among. Those who have none are left out."""
    choices: dict[_User, list[_Choice]] = {}
    for offer in offers:
        is_pure = "any" in offer.name.platforms
        served = dict(floors[offer])
        if is_pure:
            variant = next(iter(served)).title.partition(" [")[2]
            served |= {host: () for host in hosts if not variant or host.title.endswith(f" [{variant}")}
        for interpreter in interpreters:
            liking = preference(interpreter, offer.name)
            if liking is not None and first_allowed(interpreter, offer.requires_python) is not None:
                for host, floor in served.items():
                    # A wheel for one architecture comes before a universal one.
                    rank = (not is_pure, liking, floor or (), -len(served), version_numbers(offer.name.build))
                    choices.setdefault((host, interpreter), []).append(_Choice(offer, floor, rank))
    return dict(sorted(choices.items()))


def _installed(choices: Sequence[_Choice], version: Version) -> _Choice | None:
    """Return what an installer picks on that version of the system."""
    return max((one for one in choices if (one.floor or ()) <= version), key=lambda one: one.rank, default=None)


def _only_in(one: _Choices, other: _Choices, action: Literal["added", "removed"]) -> Iterator[Delta]:
    """Yield the platforms that only `one` serves, and then the Pythons that only it serves on the remaining ones."""
    breaks = action == "removed"
    common = {host for host, _ in other}
    for host in dict.fromkeys(host for host, _ in one if host not in common):
        yield Delta("platform", action, host.title, breaks=breaks)
    by_interpreter: dict[Interpreter, list[Host]] = {}
    for host, interpreter in one:
        if host in common and (host, interpreter) not in other:
            by_interpreter.setdefault(interpreter, []).append(host)
    still_served = {interpreter for _, interpreter in other}
    for interpreter, hosts in sorted(by_interpreter.items()):
        where = tuple(host.title for host in hosts) if interpreter in still_served else ()
        yield Delta("python", action, interpreter.title, where=where, breaks=breaks)


def _later_micros(before: _Choices, after: _Choices) -> Iterator[Delta]:
    """Yield the Pythons whose first releases Requires-Python no longer admits."""
    raised = {}
    for user in filter(after.__contains__, before):
        interpreter = user[1]
        old, new = (
            min(first_allowed(interpreter, choice.offer.requires_python) or 0 for choice in side[user])
            for side in (before, after)
        )
        if new > old:
            raised[interpreter] = [dotted((*interpreter.version, micro)) for micro in (old, new)]
    for interpreter, (was, now) in sorted(raised.items()):
        yield Delta("python", "raised", interpreter.title, was, now, breaks=True)


def _lost_promises(before: _Choices, after: _Choices) -> Iterator[Delta]:
    """Yield the platforms whose tags named a floor and now name none, as when a repair was forgotten."""
    lost = {
        user[0]: floor
        for user in filter(after.__contains__, before)
        if (floor := _lowest_floor(before[user])) and all(choice.floor is None for choice in after[user])
    }
    for host, floor in lost.items():
        was = f"{host.floored} {dotted(floor)}"
        yield Delta("floor", "raised", host.title, was, "the build machine's", breaks=True)


def _floor_changes(before: _Choices, after: _Choices) -> Iterator[Delta]:
    moves: dict[Host, dict[tuple[Version, Version] | None, list[Interpreter]]] = {}
    for host, interpreter in filter(after.__contains__, before):
        old, new = _lowest_floor(before[host, interpreter]), _lowest_floor(after[host, interpreter])
        move = None if old is None or new is None or old == new else (old, new)
        moves.setdefault(host, {}).setdefault(move, []).append(interpreter)
    for host, by_move in moves.items():
        for move, interpreters in by_move.items():
            if move:
                old, new = move
                yield Delta(
                    "floor",
                    "raised" if new > old else "lowered",
                    host.title,
                    f"{host.floored} {dotted(old)}" if old else "any",
                    f"{host.floored} {dotted(new)}" if new else "any",
                    where=tuple(one.title for one in interpreters) if len(by_move) > 1 else (),
                    breaks=new > old,
                )


def _lowest_floor(choices: Sequence[_Choice]) -> Version | None:
    """Return the oldest system that has a wheel, or None if a tag does not tell, as `linux_x86_64` does not."""
    floors = [choice.floor for choice in choices if choice.floor is not None]
    return min(floors) if len(floors) == len(choices) else None


def _fallbacks(before: _Choices, after: _Choices) -> Iterator[Delta]:
    """Yield the platforms whose users had a native wheel, and now get the pure one."""
    fallen: dict[Host, list[Interpreter]] = {}
    still_native = {host for (host, _), choices in after.items() if not all(choice.is_pure for choice in choices)}
    for user in filter(after.__contains__, before):
        if all(choice.is_pure for choice in after[user]) and not all(choice.is_pure for choice in before[user]):
            fallen.setdefault(user[0], []).append(user[1])
    for host, interpreters in fallen.items():
        where = tuple(one.title for one in interpreters) if host in still_native else ()
        yield Delta("fallback", "changed", host.title, "a native wheel", "the pure one", where=where)
