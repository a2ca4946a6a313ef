"""Runs inside the environment under test and reports what its process loaded.

It is copied there, so it uses only the standard library and runs on Python 3.7.
"""

from __future__ import annotations

import os
import sys
from types import FrameType

REPORTS_VARIABLE = "TRUEWHEEL_REPORTS"  # Names the folder that reports are written to.
_LONGEST_WINDOWS_PATH = 32768
_LOAD_WITH_ALTERED_SEARCH_PATH = 8
_MOST_WINDOWS_MODULES = 8192

_SMALLEST_NORMAL = sys.float_info.min
_HALF_A_STEP = sys.float_info.epsilon / 2

# The start of the paths of this process's reports. A forked child adds to its parent's.
_report = os.path.join(os.environ.get(REPORTS_VARIABLE, ""), os.urandom(8).hex())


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
    """Return the facts that decide which wheels this Python accepts, and where its own files are."""
    import sysconfig

    try:
        glibc = os.confstr("CS_GNU_LIBC_VERSION")  # type: ignore[attr-defined, unused-ignore]
    except (AttributeError, ValueError, OSError):
        glibc = None
    system_version = glibc.split()[1] if glibc else ""
    if sys.platform == "darwin":
        import platform

        system_version = platform.mac_ver()[0]
    return {
        "implementation": sys.implementation.name,
        "version": list(sys.version_info[:3]),
        "abi_suffix": sysconfig.get_config_var("EXT_SUFFIX") or "",
        "is_free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
        "platform": sysconfig.get_platform(),
        "machine": os.uname().machine if sys.platform != "win32" else "",
        "is_64_bit": sys.maxsize > 2**32,
        "system_version": system_version,
        "prefix": sys.base_prefix,
        "standard_folders": [folder for folder in sys.path if "-packages" not in folder and os.path.exists(folder)],
    }


def process_state() -> dict[str, object]:
    """Return the state that all code in a process shares, and that no import should change."""
    return {
        "subnormals": _SMALLEST_NORMAL / 2 * 2 == _SMALLEST_NORMAL,
        "rounding": (1 + _HALF_A_STEP * 1.5 > 1, 1 + _HALF_A_STEP / 2 > 1),
        "gil": getattr(sys, "_is_gil_enabled", bool)(),
    }


def _literal(value: object) -> str:
    """Spell `value` for `ast.literal_eval`. Importing json would add a quarter to the time of a short probe."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_literal(key)}:{_literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(_literal, value)) + "]"
    # The wheel's code may have put any object in place of a name, and its repr need not be a literal.
    return ascii(value if type(value) in (bool, int) else "".join(value if isinstance(value, str) else str(value)))


def _record(*event: object) -> None:
    """Write an event down at once, since the process may crash, or be a forked worker that ends with no report."""
    with open(_report + ".events", "ab") as file:
        file.write(_literal(event).encode() + b"\n")


def _record_dlopen(event: str, arguments: tuple[object, ...]) -> None:
    """Record, as an audit hook, each library that ctypes opens and the code that asked for it."""
    if event == "ctypes.dlopen" and isinstance(arguments[0], (str, bytes, os.PathLike)):
        frame: FrameType | None = sys._getframe()
        callers, is_importing = [], False
        while frame and not is_importing:
            callers.append(os.path.abspath(frame.f_code.co_filename))
            is_importing = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
            frame = frame.f_back
        _record("opened", os.fsdecode(arguments[0]), callers, is_importing)


def _start_recording() -> None:
    """Listen for ctypes, and leave this process's name in the loader's log, if there is one."""
    _record("started")
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_record_dlopen)
    log = "{}.{}".format(os.environ.get("LD_DEBUG_OUTPUT"), os.getpid())
    if os.path.exists(log):
        with open(log, "a") as file:
            file.write(f"{os.getpid()}:\ttruewheel report: {os.path.basename(_report)}\n")


def _module_files() -> dict[str, str]:
    files = {}
    for name, module in list(sys.modules.items()):
        # Not getattr, which would make a lazy module load.
        try:
            file = object.__getattribute__(module, "__dict__").get("__file__")
        except AttributeError:
            continue
        if isinstance(file, str):
            files[name] = file
    return files


def report(**facts: object) -> None:
    """Write `facts`, with what this process has loaded, to its file in the folder for reports."""
    modules = {name: os.path.abspath(file) for name, file in _module_files().items()}
    facts.update(libraries=loaded_libraries(), modules=modules)
    partial = f"{_report}.{os.getpid()}"
    with open(partial, "w") as file:
        file.write(_literal(facts))
    os.replace(partial, _report + ".facts")


def watch() -> None:
    """Make this process report as it ends. A .pth file calls this in every Python that the tests start."""
    if os.path.isdir(os.environ.get(REPORTS_VARIABLE, "")):
        import atexit

        _start_recording()
        atexit.register(report)


def _describe_exception(error: BaseException) -> dict[str, object]:
    importers, step = [], error.__traceback__
    while step:
        if step.tb_frame.f_code.co_name == "<module>":
            importers.append(step.tb_frame.f_globals.get("__name__", ""))
        step = step.tb_next
    chain = [error]
    for link in chain:
        chain += [cause for cause in (link.__cause__ or link.__context__,) if cause and cause not in chain]
    missing = [link.name for link in chain if isinstance(link, ModuleNotFoundError) and link.name]
    return {
        "summary": f"{type(error).__name__}: {error}",
        "causes": "\n".join(map(str, chain[1:])),
        "missing_module": missing[0] if missing else "",
        "importers": importers,
    }


def _print_traceback(error: BaseException) -> None:
    """Print the traceback of a failed import, without this file's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    if frames:
        sys.stdout.flush()
        # The built-in hook imports nothing that the wheel's code could have broken.
        sys.__excepthook__(type(error), error.with_traceback(frames), frames)


def _import(module: str, extensions_after: dict[str, list[str]]) -> object:
    """Import a module as Python does, outermost package first, and note which extensions each package brings."""
    parts = module.split(".")
    for count in range(1, len(parts) + 1):
        name = ".".join(parts[:count])
        __import__(name)
        extensions_after[name] = [other for other, file in _module_files().items() if file.endswith((".so", ".pyd"))]
    return sys.modules.get(module)


def _take(action: str, subject: str, facts: dict[str, object], extensions_after: dict[str, list[str]]) -> None:
    if action == "describe":
        facts["description"] = describe()
    elif action == "path":
        sys.path.append(subject)
    elif action == "import":
        # Some packages, such as OpenCV's, take their extension out of sys.modules again.
        attributes = getattr(_import(subject, extensions_after), "__dict__", {}).values()
        files = [vars(value).get("__file__") for value in attributes if type(value) is type(sys)]
        facts["attribute_modules"] = [file for file in files if isinstance(file, str)]
    elif action == "compile":
        with open(subject, "rb") as source:
            compile(source.read(), os.path.basename(subject), "exec", dont_inherit=True)
    elif action in ("entry", "script"):
        module, _, names = subject.partition(":")
        found = _import(module, extensions_after)
        for name in filter(None, names.split(".")):
            found = getattr(found, name)
        if action == "script" and not callable(found):
            raise TypeError(f"a script calls it, but it is a {type(found).__name__}")
    else:
        import ctypes

        path = os.path.abspath(subject) if os.path.dirname(subject) else subject
        if sys.platform == "win32" and path != os.path.basename(path) and not hasattr(os, "add_dll_directory"):
            # Python 3.7 does not look for a DLL's needs beside it, as later ones and most native hosts do.
            ctypes.WinDLL("kernel32").LoadLibraryExW(path, None, _LOAD_WITH_ALTERED_SEARCH_PATH)
        ctypes.CDLL(path)


def main(steps: list[str]) -> None:
    """Take the steps in order, up to the first that fails, and report.

    Each is `describe`, `path:FOLDER`, `import:MODULE`, `entry:MODULE:ATTRIBUTE`, `script:MODULE:FUNCTION`,
    `compile:FILE` or `load:LIBRARY`. One that starts with `?` is allowed to fail.
    """
    extensions_after: dict[str, list[str]] = {}
    facts: dict[str, object] = {"extensions_after": extensions_after}
    # A .pth file has had its turn already, so the floating-point state is held against the standard's.
    before = {**process_state(), "subnormals": True, "rounding": (True, False)}
    _start_recording()
    for step in steps:
        action, _, subject = step.lstrip("?").partition(":")
        _record("step", step)
        try:
            _take(action, subject, facts, extensions_after)
        except BaseException as error:
            if not step.startswith("?"):
                facts["raised"] = _describe_exception(error)
                if action != "load":
                    _print_traceback(error)
                break
    report(effects=[key for key, value in process_state().items() if value != before[key]], **facts)


if __name__ == "__main__":
    del sys.path[0]  # This file's folder, whose modules could hide the wheel's.
    arguments, sys.argv[1:] = sys.argv[1:], []  # A module may read them as it is imported.
    main(arguments)
