"""Runs inside the environment under test and reports what its process loaded.

It is copied there, so it uses only the standard library and runs on Python 3.7.
"""

from __future__ import annotations

import os
import sys
from types import FrameType

REPORTS = "TRUEWHEEL_REPORTS"
_LONGEST_WINDOWS_PATH, _MOST_WINDOWS_MODULES = 32768, 8192

# What ctypes was asked to open, each with the files of the calls that led to it, as far as the nearest import.
_opened: list[tuple[str, list[str], bool]] = []


def loaded_libraries() -> list[str]:
    if sys.platform == "win32":
        import ctypes
        from ctypes import wintypes

        kernel32 = ctypes.WinDLL("kernel32")
        modules, used = (wintypes.HMODULE * _MOST_WINDOWS_MODULES)(), wintypes.DWORD()
        kernel32.K32EnumProcessModules(wintypes.HANDLE(-1), modules, ctypes.sizeof(modules), ctypes.byref(used))
        paths, path = [], ctypes.create_unicode_buffer(_LONGEST_WINDOWS_PATH)
        for module in modules[: used.value // ctypes.sizeof(wintypes.HMODULE)]:
            kernel32.GetModuleFileNameW(wintypes.HMODULE(module), path, len(path))
            paths.append(path.value)
        return paths
    if sys.platform == "darwin":
        import ctypes

        dyld = ctypes.CDLL(None)
        dyld._dyld_get_image_name.restype = ctypes.c_char_p
        return [os.fsdecode(dyld._dyld_get_image_name(index)) for index in range(dyld._dyld_image_count())]
    with open("/proc/self/maps", "rb") as maps:
        rows = [line.rstrip(b"\n").split(None, 5) for line in maps]
    # Libraries are mapped privately. Data that is mapped that way is told apart by its first bytes, later.
    return sorted({os.fsdecode(row[5]) for row in rows if row[5:] and row[5][:1] == b"/" and row[1].endswith(b"p")})


def describe() -> dict[str, object]:
    import platform
    import sysconfig

    try:
        glibc = os.confstr("CS_GNU_LIBC_VERSION")  # type: ignore[attr-defined, unused-ignore]
    except (AttributeError, ValueError, OSError):
        glibc = None
    return {
        "implementation": sys.implementation.name,
        "version": list(sys.version_info[:3]),
        "abi_suffix": sysconfig.get_config_var("EXT_SUFFIX") or "",
        "is_free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        "platform": sysconfig.get_platform(),
        "machine": platform.machine() if os.name == "posix" else "",
        "is_64_bit": sys.maxsize > 2**32,
        "system_version": glibc.split()[1] if glibc else platform.mac_ver()[0],
    }


def _note_opening(event: str, arguments: tuple[object, ...]) -> None:
    if event == "ctypes.dlopen" and isinstance(arguments[0], (str, bytes, os.PathLike)):
        frame: FrameType | None = sys._getframe()
        callers, is_importing = [], False
        while frame and not is_importing:
            callers.append(os.path.abspath(frame.f_code.co_filename))
            is_importing = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
            frame = frame.f_back
        _opened.append((os.fsdecode(arguments[0]), callers, is_importing))


def _listen() -> None:
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_note_opening)


def _importers(error: BaseException) -> list[str]:
    """The modules that were being imported when it was raised."""
    names, step = [], error.__traceback__
    while step:
        if step.tb_frame.f_code.co_name == "<module>":
            names.append(step.tb_frame.f_globals.get("__name__", ""))
        step = step.tb_next
    return names


def report(**facts: object) -> None:
    libraries = loaded_libraries()
    modules = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    import json

    facts.update(
        libraries=libraries,
        modules={name: os.path.abspath(file) for name, file in modules.items() if isinstance(file, str)},
        opened=_opened,
        base_prefix=sys.base_prefix,
    )
    name = os.path.join(os.environ[REPORTS], os.urandom(8).hex())
    with open(name, "w") as file:
        json.dump(facts, file)
    os.replace(name, name + ".json")


def watch() -> None:
    """Called from a .pth file, so that every Python that the tests start reports as it ends."""
    if REPORTS in os.environ:
        import atexit

        _listen()
        atexit.register(report)


def main(steps: list[str]) -> None:
    """Each step is describe, import:MODULE or load:LIBRARY. One that starts with "?" may fail."""
    facts: dict[str, object] = {}
    _listen()
    for step in steps:
        action, _, subject = step.lstrip("?").partition(":")
        try:
            if action == "describe":
                facts.update(describe())
            elif action == "import":
                __import__(subject)
                # Some packages, such as OpenCV's, take their extension out of sys.modules again.
                held = getattr(sys.modules.get(subject), "__dict__", {}).values()
                facts["held"] = [vars(value).get("__file__") for value in held if type(value) is type(sys)]
            else:
                import ctypes

                ctypes.CDLL(os.path.abspath(subject) if os.path.dirname(subject) else subject)
        except BaseException as error:
            if not step.startswith("?"):
                facts["error"] = f"{type(error).__name__}: {error}"
                facts["importers"] = _importers(error)
                break
    report(**facts)


if __name__ == "__main__":
    del sys.path[0]
    import atexit

    atexit._clear()  # The .pth file's report would be a second one.
    main(sys.argv[1:])
