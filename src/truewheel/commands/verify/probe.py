"""Runs inside the environment under test and reports what its process loaded.

It is copied there, so it uses only the standard library and runs on Python 3.7.
"""

from __future__ import annotations

import os
import sys
from types import FrameType

REPORTS_VARIABLE = "TRUEWHEEL_REPORTS"  # Names the folder that reports are written to.
_LONGEST_WINDOWS_PATH = 32768
_MOST_WINDOWS_MODULES = 8192

# What ctypes was asked to open. Each name comes with the files of the calls that led to it, as far as the nearest
# import, and with whether there was such an import.
_opened: list[tuple[str, list[str], bool]] = []


def loaded_libraries() -> list[str]:
    """Return the paths of the libraries that this process has loaded."""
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
        # The columns are address, permissions, offset, device, inode and, for a file, its path.
        rows = [line.rstrip(b"\n").split(None, 5) for line in maps]
    # Libraries are mapped privately. Data that is mapped that way is told apart by its first bytes, later.
    private = [row[5] for row in rows if len(row) > 5 and row[1].endswith(b"p")]
    return sorted({os.fsdecode(name) for name in private if name.startswith(b"/")})


def describe() -> dict[str, object]:
    """Return the facts that decide which wheels this Python accepts."""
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


def _record_dlopen(event: str, arguments: tuple[object, ...]) -> None:
    """Record, as an audit hook, each library that ctypes opens and the code that asked for it."""
    if event == "ctypes.dlopen" and isinstance(arguments[0], (str, bytes, os.PathLike)):
        frame: FrameType | None = sys._getframe()
        callers, is_importing = [], False
        while frame and not is_importing:
            callers.append(os.path.abspath(frame.f_code.co_filename))
            is_importing = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
            frame = frame.f_back
        _opened.append((os.fsdecode(arguments[0]), callers, is_importing))


def _listen_for_dlopen() -> None:
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_record_dlopen)


def _importers(error: BaseException) -> list[str]:
    """Return the modules that were being imported when `error` was raised."""
    names, step = [], error.__traceback__
    while step:
        if step.tb_frame.f_code.co_name == "<module>":
            names.append(step.tb_frame.f_globals.get("__name__", ""))
        step = step.tb_next
    return names


def report(**facts: object) -> None:
    """Write `facts`, with what this process has loaded, to a new JSON file in the folder for reports."""
    libraries = loaded_libraries()
    modules = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    import json

    facts.update(
        libraries=libraries,
        modules={name: os.path.abspath(file) for name, file in modules.items() if isinstance(file, str)},
        opened=_opened,
        base_prefix=sys.base_prefix,
    )
    name = os.path.join(os.environ[REPORTS_VARIABLE], os.urandom(8).hex())
    with open(name, "w") as file:
        json.dump(facts, file)
    os.replace(name, name + ".json")


def watch() -> None:
    """Make this process report as it ends. A .pth file calls this in every Python that the tests start."""
    if REPORTS_VARIABLE in os.environ:
        import atexit

        _listen_for_dlopen()
        atexit.register(report)


def _print_traceback(error: BaseException) -> None:
    """Print the traceback of a failed import, without this file's own frame."""
    frames = error.__traceback__ and error.__traceback__.tb_next
    if frames:
        sys.stdout.flush()
        # The built-in hook imports nothing that the wheel's code could have broken.
        sys.__excepthook__(type(error), error.with_traceback(frames), frames)


def main(steps: list[str]) -> None:
    """Take the steps in order, up to the first that fails, and report.

    Each is `describe`, `import:MODULE` or `load:LIBRARY`. One that starts with `?` is allowed to fail.
    """
    facts: dict[str, object] = {}
    _listen_for_dlopen()
    for step in steps:
        action, _, subject = step.lstrip("?").partition(":")
        try:
            if action == "describe":
                facts.update(describe())
            elif action == "import":
                __import__(subject)
                # Some packages, such as OpenCV's, take their extension out of sys.modules again.
                attributes = getattr(sys.modules.get(subject), "__dict__", {}).values()
                modules = [value for value in attributes if type(value) is type(sys)]
                facts["attribute_modules"] = [vars(module).get("__file__") for module in modules]
            else:
                import ctypes

                ctypes.CDLL(os.path.abspath(subject) if os.path.dirname(subject) else subject)
        except BaseException as error:
            if not step.startswith("?"):
                facts["error"] = f"{type(error).__name__}: {error}"
                facts["importers"] = _importers(error)
                if action == "import":
                    _print_traceback(error)
                break
    report(**facts)


if __name__ == "__main__":
    del sys.path[0]  # This file's folder, whose modules could hide the wheel's.
    import atexit

    atexit._clear()  # The .pth file's report would be a second one.
    main(sys.argv[1:])
