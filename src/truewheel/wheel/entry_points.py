"""Reads entry_points.txt.

The format: https://packaging.python.org/en/latest/specifications/entry-points/
"""

import configparser

from truewheel.util.text import decode_utf8
from truewheel.wheel.wheelfile import Wheel

SCRIPT_GROUPS = ("console_scripts", "gui_scripts")


def read_entry_points(wheel: Wheel) -> dict[str, dict[str, str]]:
    """Return each group's entries, by name. Raises configparser.Error or UnicodeDecodeError for a malformed file."""
    file = f"{wheel.dist_info}/entry_points.txt"
    if file not in wheel.archive.members:
        return {}
    parser = configparser.ConfigParser(delimiters=("=",), interpolation=None)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(decode_utf8(wheel.archive.read_small(file)))
    return {group: dict(parser.items(group)) for group in parser.sections()}
