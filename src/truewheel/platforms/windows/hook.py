"""Reads and writes the hook: the first lines of a package or module, which let Windows find DLLs in other folders."""

import ast
import re
from typing import NamedTuple

from truewheel.platforms.source_blocks import BEGIN, BLOCK, END, with_block

_ARGUMENTS = re.compile(rb"[\r\n]_truewheel_find_dlls\((.*)\)")
# It runs on any Python 3, and leaves no name behind in the package.
_TEMPLATE = f"""\
{BEGIN}. Lets Windows find the DLLs that this package needs.
def _truewheel_find_dlls(folders, preloaded, on_path):
    import os

    here = os.path.dirname(os.path.abspath(__file__))
    for folder in folders:
        folder = os.path.normpath(os.path.join(here, folder))
        if os.name == "nt" and os.path.isdir(folder):
            if hasattr(os, "add_dll_directory"):
                os.add_dll_directory(folder)
            else:
                os.environ["PATH"] = folder + os.pathsep + os.environ.get("PATH", "")
    # A plain LoadLibrary does not search those folders. It searches PATH, and takes a DLL that is loaded already.
    for folder in on_path if os.name == "nt" else ():
        folder = os.path.normpath(os.path.join(here, folder))
        path = os.environ.get("PATH", "")
        if folder not in path.split(os.pathsep):
            os.environ["PATH"] = path + os.pathsep + folder if path else folder
    for dll in preloaded if os.name == "nt" else ():
        import ctypes

        try:
            ctypes.CDLL(os.path.normpath(os.path.join(here, dll)))
        except OSError:
            pass  # It may be optional. If it is not, its first use will say so.


_truewheel_find_dlls({{folders!a}}, {{preloaded!a}}, {{on_path!a}})
del _truewheel_find_dlls
{END}
"""


class Hook(NamedTuple):
    """What a hook does, as paths from its module's folder."""

    folders: tuple[str, ...] = ()  # It adds these to Python's search for DLLs.
    preloaded: tuple[str, ...] = ()
    on_path: tuple[str, ...] = ()  # It puts these folders at the end of PATH. Older hooks lack this argument.


def read_hook(source: bytes) -> Hook:
    """Return the hook in a module's source. It is empty if there is none, or if it cannot be parsed."""
    block = BLOCK.search(source)
    arguments = block and _ARGUMENTS.search(block[0].replace(b"\r", b"\n"))
    if not arguments:
        return Hook()
    try:
        path_lists = ast.literal_eval(arguments[1].decode())
        return Hook(*(tuple(map(str, paths)) for paths in path_lists))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return Hook()


def without_hook(source: bytes) -> bytes:
    """Return a module's source as its author wrote it."""
    return BLOCK.sub(b"", source, count=1)


def with_hook(source: bytes, hook: Hook) -> bytes:
    """Return `source` with `hook` in it, in place of any earlier one."""
    block = _TEMPLATE.format(folders=list(hook.folders), preloaded=list(hook.preloaded), on_path=list(hook.on_path))
    return with_block(source, block, replaces=True)
