"""The `diff` command, which tells what changed between two releases for the people who install them."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple, get_args

from truewheel.analysis.audience import Host, Offer, compare_audiences
from truewheel.commands.diff.changes import content_changes, size_changes
from truewheel.commands.diff.contents import read_contents
from truewheel.commands.diff.modules import still_imported
from truewheel.commands.diff.sides import Side, find_side
from truewheel.config import Settings
from truewheel.errors import usage_error
from truewheel.results import Progress, Unexamined
from truewheel.results.diff import Delta, DiffResult, Topic, WheelPair
from truewheel.util.parallel import run_in_order
from truewheel.util.text import abbreviate
from truewheel.wheel.wheelfile import open_wheel

_Pair = tuple[Offer, Offer]
_ACTIONS = ("removed", "raised", "changed", "lowered", "added")
# So that small wheels share the cores, and a large one has them all. An index need not tell a wheel's size.
_USUAL_EXPANSION = 4
_USUAL_SIZE = 4 << 20


class _Compared(NamedTuple):
    """What was found in one pair of wheels."""

    pair: WheelPair
    changes: list[Delta]
    not_examined: list[Unexamined]


def diff(
    old_name: str,
    new_name: str,
    settings: Settings,
    *,
    index_url: str | None,
    only: Sequence[str],
    accept: Sequence[str],
    progress: Progress | None,
) -> DiffResult:
    """Compare two releases: who can install them, and then the wheels that the same users get of each."""
    with ExitStack() as stack:
        old, new = (find_side(name, index_url, stack) for name in (old_name, new_name))
        old, new, not_examined = _narrowed(old, new)
        changes, pairs = compare_audiences(old.offers, new.offers)
        if not pairs and len(old.offers) == len(new.offers) == 1:
            pairs = {(old.offers[0], new.offers[0]): set()}
        if old.has_sdist != new.has_sdist and not (old.is_one_wheel or new.is_one_wheel):
            changes.append(Delta("sdist", "added" if new.has_sdist else "removed", "the sdist"))
        chosen = _chosen(list(pairs), only)
        if left := len(pairs) - len(chosen):
            not_examined.append(Unexamined(f"the contents of {left} more pairs of wheels", "`--only` leaves them out"))
        jobs = ((_weight(pair), partial(_compare, old, new, pair, settings)) for pair in chosen)
        compared = []
        for one in run_in_order(jobs, settings.jobs):
            compared.append(one)
            if progress:
                progress("Comparing", len(compared), len(chosen))
    changes += _merged(compared, [pairs[pair] for pair in chosen])
    changes = [replace(change, breaks=False) if _is_accepted(change, accept) else change for change in changes]
    changes.sort(key=_place_in_report)
    not_examined += dict.fromkeys(item for one in compared for item in one.not_examined)
    paired = {now for _, now in pairs}
    if unpaired := [offer.file_name for offer in new.offers if offer not in paired]:
        not_examined.append(
            Unexamined(abbreviate(unpaired), "no user of the old release gets it, so it was not opened")
        )
    is_ok = not any(change.breaks for change in changes)
    return DiffResult(
        old.title, new.title, is_ok, tuple(changes), tuple(one.pair for one in compared), tuple(not_examined)
    )


def _place_in_report(change: Delta) -> tuple[int, bool, int]:
    return get_args(Topic).index(change.topic), "; extra ==" in change.name, _ACTIONS.index(change.action)


def _narrowed(old: Side, new: Side) -> tuple[Side, Side, list[Unexamined]]:
    """If one side is a single wheel and the other a release, keep only the release's wheels for the same users."""
    if old.is_one_wheel == new.is_one_wheel:
        return old, new, []
    related = {offer for pair in compare_audiences(old.offers, new.offers).pairs for offer in pair}
    whole = new if old.is_one_wheel else old
    narrowed = replace(whole, offers=tuple(offer for offer in whole.offers if offer in related))
    left = len(whole.offers) - len(narrowed.offers)
    why = "the other side is one wheel; name its folder to compare whole releases"
    not_examined = [Unexamined(f"{left} of the {len(whole.offers)} wheels of {whole.title}", why)] if left else []
    return (old, narrowed, not_examined) if old.is_one_wheel else (narrowed, new, not_examined)


def _chosen(pairs: Sequence[_Pair], only: Sequence[str]) -> list[_Pair]:
    """Return the pairs whose label, or either of whose file names, contains a match for one of the globs."""
    if not only:
        return list(pairs)
    names = {pair: (_label(pair), pair[0].file_name, pair[1].file_name) for pair in pairs}
    chosen = [pair for pair in pairs if any(fnmatchcase(name, f"*{glob}*") for name in names[pair] for glob in only)]
    if pairs and not chosen:
        raise usage_error(
            "--only", "matches no pair of wheels", f"There are {abbreviate(list(map(_label, pairs)), 5)}."
        )
    return chosen


def _label(pair: _Pair) -> str:
    """Name a pair by the more specific of its wheels' tags, such as "cp312-win_amd64"."""
    old, new = (offer.name for offer in pair)
    abis = next((name.abis for name in (new, old) if not {"none", "abi3", "abi3t"} & set(name.abis)), None)
    python = ".".join(abis) if abis else f"{new.pythons[-1]}-{new.abis[0]}"
    was, now = max(old.platforms), max(new.platforms)
    return f"{python}-{now}" if was == now else f"{python}-{now} (was {was})"


def _weight(pair: _Pair) -> int:
    return _USUAL_EXPANSION * max(offer.size or _USUAL_SIZE for offer in pair)


def _compare(old_side: Side, new_side: Side, pair: _Pair, settings: Settings) -> _Compared:
    with old_side.fetch(pair[0]) as old_path, new_side.fetch(pair[1]) as new_path:
        # Side by side, since much of each is work for one core.
        readers = (
            partial(read_contents, new_path, settings, checks=True),
            partial(read_contents, old_path, settings, checks=False),
        )
        new, old = run_in_order(((_USUAL_SIZE, reader) for reader in readers), settings.jobs)
        if new.errors:  # Only then does it matter which the old one had.
            old = read_contents(old_path, settings, checks=True)
        importers = {}
        if lost := {name: module for name, module in old.modules.items() if name not in new.modules}:
            with open_wheel(new_path) as wheel:
                importers = still_imported(wheel, new.modules, lost)
    not_examined = list(new.not_examined)
    if (old.packages is None) != (new.packages is None):
        not_examined.append(Unexamined("the bundled packages' versions and licences", "only one release has an SBOM"))
    described = WheelPair(
        pair[0].file_name, pair[1].file_name, _label(pair), old.size, new.size, size_changes(old, new)
    )
    return _Compared(described, list(content_changes(old, new, importers)), not_examined)


def _merged(compared: Sequence[_Compared], hosts: Sequence[Set[Host]]) -> Iterator[Delta]:
    """Make one change of those that several pairs have, and say where it holds. `hosts` has each pair's machines."""
    having: dict[Delta, set[int]] = {}
    for number, one in enumerate(compared):
        for change in one.changes:
            having.setdefault(change, set()).add(number)
    systems: dict[str, set[int]] = {}
    platforms: dict[str, set[int]] = {}
    for number, own in enumerate(hosts):
        for host in own:
            systems.setdefault(host.system, set()).add(number)
            platforms.setdefault(host.title, set()).add(number)
    groups = {**dict(sorted(systems.items())), **dict(sorted(platforms.items()))}
    for change, numbers in having.items():
        yield change if len(numbers) == len(compared) else replace(change, where=_where(numbers, groups, compared))


def _where(numbers: Set[int], groups: Mapping[str, Set[int]], compared: Sequence[_Compared]) -> tuple[str, ...]:
    """Name a set of pairs in few words: whole systems, then whole platforms, then single pairs."""
    names, left = [], set(numbers)
    for name, members in groups.items():
        if members <= numbers and members & left:
            names.append(name)
            left -= members
    return (*names, *dict.fromkeys(compared[number].pair.label for number in sorted(left)))


def _is_accepted(change: Delta, accept: Sequence[str]) -> bool:
    names = (change.name.lower(), change.new.lower())
    return any(name == glob.lower() or fnmatchcase(name, glob.lower()) for name in names for glob in accept if name)
