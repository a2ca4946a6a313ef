"""Loads this package's native library, and says why when that fails.

Copied from truewheel (loader format 1), under the MIT licence. It needs Python 3.7 and nothing else. To
upgrade it, delete it and run `truewheel init` again.

    library, path = load("FaceSDK", "facesdk/libs/{os}/{arch}", version_function="face_version")
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys

_OS = {"win32": "windows", "darwin": "darwin"}.get(sys.platform, "linux")
_SYSTEM = "macos" if _OS == "darwin" else _OS  # As tables by system spell it.
_FILE_NAMES = {"linux": ("lib%s.so",), "darwin": ("lib%s.dylib",), "windows": ("%s.dll", "lib%s.dll")}
_ARCH_NAMES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "i686": "x86", "i386": "x86", "win32": "x86"}
_AS_32_BIT = {"x64": "x86", "arm64": "armv7l", "armv8l": "armv7l"}
_ELF_MACHINES = {3: "x86", 21: "ppc64le", 22: "s390x", 40: "armv7l", 62: "x64", 183: "arm64", 243: "riscv64"}
_MACHO_CPUS = {7: "x86", 0x01000007: "x64", 0x0100000C: "arm64"}
_PE_MACHINES = {0x14C: "x86", 0x8664: "x64", 0xAA64: "arm64"}
_PT_LOAD, _LC_SEGMENT_64 = 1, 0x19
_HEADER_BYTES = 1 << 16
_STRUCT_BYTES = 1 << 16  # A version struct may go on after its numbers.
_SIDE_FILE_SUFFIX = ".truewheel"
_DIGITS = "0123456789"
_PRE_RELEASES = {"a": "a", "alpha": "a", "b": "b", "beta": "b", "rc": "rc", "pre": "rc", "dev": "dev"}


def load(
    name: str,
    into: str,
    *,
    file: str | dict[str, str] | None = None,
    arch_names: dict[str, str | dict[str, str]] | None = None,
    os_names: dict[str, str] | None = None,
    env: str | None = None,
    version_function: str | None = None,
    version_struct: list[str] | None = None,
    version: str | None = None,
) -> tuple[ctypes.CDLL, str]:
    """Return the library and the path that it was loaded from.

    The arguments are those of the library's table in pyproject.toml. The variable `env` overrides the
    bundled library. `version` is the SDK version to insist on, if not the one the wheel was built with.
    """
    env = env or "".join(c if c.isalnum() else "_" for c in name.upper()) + "_LIBRARY_PATH"
    arch = _process_arch()
    spelt = {"os": (os_names or {}).get(_SYSTEM, _OS), "arch": _spelt_arch(arch, arch_names or {})}
    folder = os.path.normpath(os.path.join(_import_root(), into.format(**spelt)))
    path = os.environ.get(env)
    fields = _read_side_file(folder, name, is_overridden=bool(path))
    if path:
        if not os.path.isfile(path):
            what = "a folder" if os.path.isdir(path) else "a file that does not exist"
            raise RuntimeError(f"{env} names {what}: {path}. Set it to the {name} library's file, or unset it.")
        path = os.path.abspath(path)
        needs = os.environ.get(env + "_NEEDS", "")
    else:
        template = file.get(_SYSTEM) if isinstance(file, dict) else file
        shipped = template.format(**spelt) if template else fields.get("file")
        files = [shipped] if shipped else [pattern % name for pattern in _FILE_NAMES[_OS]]
        path, needs = _bundled_path(folder, files, name, arch, env), fields.get("needs", "")
    for dependency in filter(os.path.isfile, needs.split(os.pathsep)):
        _open(dependency, arch, fields)
    library = _open(path, arch, fields)
    expected = version or fields.get("version")
    if version_function and expected:
        _require_version(library, path, version_function, version_struct or [], expected)
    return library, path


def _process_arch() -> str:
    """Return this process's architecture.

    The machine's would not do: it differs under Rosetta, and in a 32-bit or emulated Python.
    """
    if sys.platform == "win32":
        machine = "arm64" if "(ARM64)" in sys.version else "amd64"
    else:
        machine = os.uname().machine
    arch = _ARCH_NAMES.get(machine, machine)
    return arch if sys.maxsize > 2**32 else _AS_32_BIT.get(arch, arch)


def _spelt_arch(arch: str, names: dict[str, str | dict[str, str]]) -> str:
    """Return what `names` calls an architecture. This system's own subtable comes first."""
    own = names.get(_SYSTEM)
    for table in (own if isinstance(own, dict) else {}, names):
        for key in table:
            if _ARCH_NAMES.get(key, key) == arch:
                return str(table[key])
    return arch


def _import_root() -> str:
    """Return the folder that holds the top-level package."""
    root = os.path.dirname(os.path.abspath(__file__))
    for _ in range(__name__.count(".")):
        root = os.path.dirname(root)
    return root


def _read_side_file(folder: str, name: str, is_overridden: bool) -> dict[str, str]:
    """Return the fields of the side file that the build left beside the library.

    Each distribution leaves its own, so two variants that are installed together show up as two files.
    """
    files = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    side_files = [file for file in files if file.startswith(name + ".") and file.endswith(_SIDE_FILE_SUFFIX)]
    if len(side_files) > 1 and not is_overridden:
        names = [file[len(name) + 1 : -len(_SIDE_FILE_SUFFIX)] for file in side_files]
        raise ImportError(
            f"{' and '.join(names)} are installed over each other, and only one's {name} library is left. "
            f"Run `pip uninstall {' '.join(names)}`, then install one of them."
        )
    if not side_files:
        return {}
    with open(os.path.join(folder, side_files[0]), "rb") as file:
        return dict(line.partition("=")[::2] for line in file.read().decode().splitlines())


def _bundled_path(folder: str, files: list[str], name: str, arch: str, env: str) -> str:
    paths = [os.path.join(folder, file) for file in files]
    for path in paths:
        if os.path.isfile(path):
            return path
    raise ImportError(
        f"There is no {name} library for this {_OS} {arch} process at {paths[0]}. Install the package again with "
        f"this Python, or set {env} to the library's file.",
        path=paths[0],
    )


def _open(path: str, arch: str, fields: dict[str, str]) -> ctypes.CDLL:
    # Before dlopen, which would kill the process with SIGBUS over a file that is cut short.
    fault = _fault_in_file(path, arch)
    if fault:
        raise ImportError(f"Cannot load {path}: {fault}.", path=path)
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise ImportError(f"Cannot load {path}: {error}.{_explanation(str(error), fields)}", path=path) from error


def _explanation(error: str, fields: dict[str, str]) -> str:
    """Return a sentence on the likely cause of the system's error, with a space before it, or an empty string."""
    absent = [name for name in fields.get("external", "").split("/") if name and not _can_load(name)]
    if absent:
        return f" It needs {', '.join(absent)}, which this machine lacks. {fields.get('hint', '')}".rstrip()
    if "version `GLIBC_" in error and sys.platform == "linux":
        needed = error.partition("version `GLIBC_")[2].partition("'")[0]
        return f" It needs glibc {needed}, and this system has {os.confstr('CS_GNU_LIBC_VERSION')}."
    if "version `" in error:
        return " A library on this system is older than the one it was built for."
    if any(part in error for part in ("cannot open shared", "Error loading shared", "not loaded", "not find module")):
        return " The file is there, so what is missing is a library that it depends on."
    return ""


def _can_load(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True


def reported_version(library: ctypes.CDLL, function_name: str, struct_fields: list[str]) -> str | None:
    """Return the version that a library reports, or None if it has no such function.

    The function returns a string or, with `struct_fields`, fills a struct that starts with numbers of those types.
    """
    try:
        function = library[function_name]  # A fresh object, so that the wrapper's own settings are left alone.
    except AttributeError:
        return None
    if not struct_fields:
        function.restype = ctypes.c_char_p
        return (function() or b"").decode(errors="replace")
    fields = [(f"number{index}", getattr(ctypes, "c_" + kind)) for index, kind in enumerate(struct_fields)]
    filled = type("Version", (ctypes.Structure,), {"_fields_": [*fields, ("rest", ctypes.c_char * _STRUCT_BYTES)]})()
    function.restype = None  # SDKs differ on which status means success, and a failure leaves zeros.
    function(ctypes.byref(filled))
    return ".".join(str(getattr(filled, field)) for field, _ in fields)


def _require_version(library: ctypes.CDLL, path: str, function: str, struct_fields: list[str], expected: str) -> None:
    reported = reported_version(library, function, struct_fields)
    if reported is None:
        raise ImportError(f"{path} has no {function}(), so it is not the library that this package wraps.", path=path)
    if not is_same_version(reported, expected):
        raise ImportError(f"{path} is version {reported}, but this package was built for {expected}.", path=path)


def is_same_version(one: str, other: str) -> bool:
    """Compare two versions by their numbers and pre-release stage, so that "Name v1.2-RC1" equals "1.2.0rc1"."""
    return _version_parts(one) == _version_parts(other)


def _version_parts(version: str) -> tuple[list[int], tuple[str, str] | None]:
    """Return a version's release numbers and its pre-release stage, if it has one.

    This does without `re`, which would take longer to import than all the rest takes to run.
    """
    words = "".join(c if c in _DIGITS + "." else " " for c in version).split()
    release = next((word for word in words if "." in word.strip(".")), "".join(words[-1:]))
    numbers = [int(part) for part in release.split(".") if part]
    while numbers[-1:] == [0]:
        numbers.pop()
    tail = version[version.find(release) + len(release) :].lower().replace(".", "")
    word = "".join("".join(c if c.isalnum() else " " for c in tail).split()[:1])
    stage = word.rstrip(_DIGITS)
    if stage not in _PRE_RELEASES:
        return numbers, None
    return numbers, (_PRE_RELEASES[stage], word[len(stage) :].lstrip("0"))


def _fault_in_file(path: str, arch: str) -> str | None:
    """Return why a file cannot be loaded, if its headers show that it is cut short or for another platform."""
    try:
        with open(path, "rb") as file:
            head, size = file.read(_HEADER_BYTES), os.fstat(file.fileno()).st_size
    except OSError:
        return None  # The system's own message will do.
    try:
        system, architectures, needed_size = _read_headers(head)
    except struct.error:
        return f"the file is truncated, at {size} bytes; install it again" if size < _HEADER_BYTES else None
    if system and (system != _OS or (architectures and arch not in architectures)):
        return f"it is for {system} {' and '.join(architectures)}, but this process is {_OS} {arch}"
    if size < needed_size:
        return f"the file is truncated: it has {size} bytes of at least {needed_size}; install it again"
    return None


def _read_headers(head: bytes) -> tuple[str, list[str], int]:
    """Return a binary's system, its architectures if they are known ones, and the size that its contents take."""
    if head[:4] == b"\x7fELF":
        return _read_elf(head)
    if head[:4] == b"\xcf\xfa\xed\xfe":
        return _read_macho(head)
    if head[:4] == b"\xca\xfe\xba\xbe":
        return _read_universal_macho(head)
    if head[:2] == b"MZ":
        return _read_pe(head)
    return "", [], 0


def _read_elf(head: bytes) -> tuple[str, list[str], int]:
    word_size, byte_order = struct.unpack_from("4x2B", head)
    order = "<" if byte_order == 1 else ">"
    if word_size == 2:  # 64 bits.
        header, segment = order + "18xH12xQ14x2H", order + "I4xQ16xQ"
    else:
        header, segment = order + "18xH8xI10x2H", order + "2I8xI"
    machine, table, entry_size, count = struct.unpack_from(header, head)
    ends = [table + count * entry_size]
    if table < _HEADER_BYTES // 2:  # An edited library may have its table beyond what was read.
        for index in range(count):
            kind, offset, size = struct.unpack_from(segment, head, table + index * entry_size)
            if kind == _PT_LOAD:
                ends.append(offset + size)
    return "linux", _known(_ELF_MACHINES, [machine]), max(ends)


def _read_macho(head: bytes) -> tuple[str, list[str], int]:
    cpu, count = struct.unpack_from("<4xI8xI", head)
    position = struct.calcsize("8I")
    ends = [0]
    for _ in range(count):
        kind, command_size = struct.unpack_from("<2I", head, position)
        if kind == _LC_SEGMENT_64:
            offset, size = struct.unpack_from("<40x2Q", head, position)
            ends.append(offset + size)
        position += max(command_size, 1)
    return "darwin", _known(_MACHO_CPUS, [cpu]), max(ends)


def _read_universal_macho(head: bytes) -> tuple[str, list[str], int]:
    (count,) = struct.unpack_from(">4xI", head)
    entry = struct.Struct(">I4x2I4x")
    cpus, ends = [], [0]
    for index in range(count):
        cpu, offset, size = entry.unpack_from(head, struct.calcsize("2I") + index * entry.size)
        cpus.append(cpu)
        ends.append(offset + size)
    return "darwin", _known(_MACHO_CPUS, cpus), max(ends)


def _read_pe(head: bytes) -> tuple[str, list[str], int]:
    (start,) = struct.unpack_from("<60xI", head)
    header, section = struct.Struct("<4x2H12xH2x"), struct.Struct("<16x2I16x")
    machine, count, optional_size = header.unpack_from(head, start)
    table = start + header.size + optional_size
    ends = [0]
    for index in range(count):
        size, offset = section.unpack_from(head, table + index * section.size)
        ends.append(offset + size)
    return "windows", _known(_PE_MACHINES, [machine]), max(ends)


def _known(names: dict[int, str], codes: list[int]) -> list[str]:
    return [names[code] for code in codes if code in names]
