"""Versions of systems and interpreters, as tuples that compare."""

Version = tuple[int, ...]


def dotted(version: Version) -> str:
    """Write a version as people do: (2, 28) as "2.28"."""
    return ".".join(map(str, version))
