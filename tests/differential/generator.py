"""Draws a project from a seed."""

import random
from dataclasses import replace

from differential.project import Binary, Project, possible_namesakes, settled
from differential.traits import OPTIONS, TRAITS

# The emulated targets cost several times as much as the others.
_TARGETS = {"glibc": 36, "glibc-2.17": 24, "musl": 16, "aarch64": 8, "windows": 16}
_ENTRIES = {"extension": 45, "ctypes": 27, "program": 28}
_PLACES = {
    "extension": {"package": 10, "subpackage": 3, "other-package": 2, "top": 2, "platlib": 1},
    "ctypes": {"package": 10, "subfolder": 4, "other-package": 1, "data-lib": 1, "build": 2},
    "program": {"package": 4, "subfolder": 1, "scripts": 5, "data-bin": 2},
    "plugin": {"plugins": 5, "package": 2, "build": 3},
    "library": {"package": 10, "subfolder": 6, "other-package": 2, "top": 1, "data-lib": 1, "scripts": 0.5},
}
_ELSEWHERE = {"build": 10, "prefix": 5, "external": 1.5, "dependency": 1.5}

# The traits that decide which file is found. The rarest disagreements need three or four of these, and of the places.
_ABOUT_SEARCH = ("run path", "name", "opened")
_ALSO_ABOUT_SEARCH = (
    "found-from-beside",
    "reads-its-data",
    "lld",
    "delay-loads",
    "forwards",
    "links-its-host",
    "runpath",
    "calls-back",
    "underlinked",
)


def draw(seed, target=None, tangled=False):
    """Return the project of a seed. Naming its own target gives the same project.

    A `tangled` one has more plugins and libraries, in odder places, and few traits that leave the search alone.
    """
    chance = random.Random(seed)
    drawn_target = _pick(chance, _TARGETS)
    kinds = [_pick(chance, _ENTRIES) for _ in range(_pick(chance, {1: 11, 2: 7, 3: 2}))]
    entry_count = len(kinds)
    further = _pick(chance, {2: 1, 3: 1, 4: 1} if tangled else {0: 2, 1: 6, 2: 6, 3: 4, 4: 2})
    kinds += [_pick(chance, {"library": 6, "plugin": 3 if tangled else 1}) for _ in range(further)]
    names = "abcdefg"[: len(kinds)]

    uses = {name: [] for name in names}
    for index in range(entry_count, len(names)):
        users = {chance.choice(names[:index])}
        if kinds[index] == "library" and chance.random() < 0.3:
            users.add(chance.choice(names[:index]))
        for user in users:
            uses[user].append(names[index])

    # A wheel that holds all its libraries is the harder one to check, and one that holds none the usual one to repair.
    outside = chance.choice((0, 0, 0, 0.5, 0.5, 1))
    variety = chance.choice((0.4, 0.7, 1, 1.3))
    binaries = []
    for name, kind in zip(names, kinds, strict=True):
        places = _ELSEWHERE if kind == "library" and chance.random() < outside else _PLACES[kind]
        if tangled:
            places = {place: weight**0.5 for place, weight in places.items()}
        likely = {trait.name: trait.chance * (_emphasis(trait) if tangled else variety) for trait in TRAITS.values()}
        traits = tuple(name for name in likely if chance.random() < likely[name])
        binaries.append(Binary(name, kind, _pick(chance, places), tuple(uses[name]), traits))
    options = tuple(name for name, (likelihood, _) in OPTIONS.items() if chance.random() < likelihood)
    project = settled(Project(target or drawn_target, tuple(binaries), options))

    if pairs := [(binary, other) for binary in project.binaries for other in possible_namesakes(project, binary)]:
        binary, other = chance.choice(pairs)
        project = project.with_binary(replace(binary, namesake=other))
    return project


def _emphasis(trait):
    return 1 if trait.group in _ABOUT_SEARCH or trait.name in _ALSO_ABOUT_SEARCH else 0.1


def _pick(chance, weights):
    return chance.choices(list(weights), list(weights.values()))[0]
