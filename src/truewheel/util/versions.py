"""Versions of systems and interpreters, as tuples that compare."""

import re

Version = tuple[int, ...]


def dotted(version: Version) -> str:
    """Write a version as people do: (2, 28) as "2.28"."""
    return ".".join(map(str, version))


def version_numbers(text: str) -> Version:
    """Return the numbers in a version such as "2.10", so that versions compare by number and not as text."""
    return tuple(int(number) for number in re.findall(r"\d{1,9}", text))
