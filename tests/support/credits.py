"""Reads a wheel's third-party licences, as its user would."""

from support import wheels

_FOLDER = "/licenses/third-party/"


def credited(wheel):
    """{"NAME-VERSION": its texts}, from each owner's folder and from the list of shared texts."""
    texts = {}
    for path in (member.partition(_FOLDER)[2] for member in wheels.members(wheel) if _FOLDER in member):
        entries = [(path.partition("/")[0], path)]
        if path == "SHARED.txt":
            entries = [line.split(": ") for line in wheels.read(wheel, _FOLDER + path).decode().splitlines()[2:]]
        for owner, file in entries:
            name, _, version = owner.partition(" ")
            key = "-".join(filter(None, [name, version.rpartition(":")[2]]))
            texts.setdefault(key, []).append(wheels.read(wheel, _FOLDER + file))
    return texts
