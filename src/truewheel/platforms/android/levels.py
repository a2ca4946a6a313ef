"""Works out the API level that a wheel's binaries need.

The NDK's libraries: https://developer.android.com/ndk/guides/stable_apis
The C library's versions: https://android.googlesource.com/platform/bionic/+/main/libc/libc.map.txt
The loader's features: https://android.googlesource.com/platform/bionic/+/main/android-changes-for-ndk-developers.md
"""

import re
from collections.abc import Iterator

from truewheel.errors import new_finding
from truewheel.graph import Graph, Node
from truewheel.platforms.android import ABI_NAMES, level_of_tag
from truewheel.platforms.base import Requirement, Target, Verdict
from truewheel.platforms.floors import Scale, judge_floor
from truewheel.platforms.linux.libc import as_elf
from truewheel.util.versions import Version

_LOWEST = 21
_FIRST_WITH_RUNPATH = 24
_LIBRARIES_BY_LEVEL = {
    _LOWEST: "c m dl z log android jnigraphics mediandk EGL GLESv1_CM GLESv2 GLESv3 OpenMAXAL OpenSLES stdc++",
    24: "camera2ndk vulkan",
    26: "aaudio sync nativewindow",
    27: "neuralnetworks",
    29: "amidi binder_ndk",
    31: "icu nativehelper",
}
# The only libraries of the system that an app may load, each with the first API level that has it.
SYSTEM_LIBRARIES = {f"lib{name}.so": level for level, names in _LIBRARIES_BY_LEVEL.items() for name in names.split()}
C_LIBRARIES = ("libc.so", "libm.so", "libdl.so")
_LETTERS = {"N": 24, "O": 26, "OMR1": 27, "P": 28, "Q": 29, "R": 30, "S": 31, "T": 33, "U": 34, "V": 35}


def judge(graph: Graph, target: Target, declared: Version | None) -> Verdict:
    """Work out the true tag, and check the claimed ones and the `declared` API level against it."""
    arch = target.architectures[0]
    if arch not in ABI_NAMES:
        cause = f"is for {arch}, for which Android has no tag"
        hint = "Build it for arm64-v8a or x86_64."
        return Verdict((), findings=(new_finding("wrong-arch", graph.roots[0].location, cause, hint),))
    scale = Scale("API level", (_LOWEST,), lambda level: f"android_{level[0]}_{ABI_NAMES[arch]}", _cure)
    requirements = [Requirement((level,), node, what) for node in graph.links for level, what in _needs(graph, node)]
    claims = {tag: level for tag in target.claims if (level := level_of_tag(tag))}
    return judge_floor(graph, target, scale, requirements, claims, declared)


def _cure(level: Version) -> str:
    if level[0] < _FIRST_WITH_RUNPATH:
        return f"Build that file with `ANDROID_API_LEVEL={level[0]}`, and link its libraries statically."
    return f"Build that file with `ANDROID_API_LEVEL={level[0]}`, and with nothing that only later levels have."


def _needs(graph: Graph, node: Node) -> Iterator[tuple[int, str]]:
    """Yield each sign of an API level in one file, the most telling first."""
    image = as_elf(node.images[0])
    for library in C_LIBRARIES:
        for version in image.version_needs.get(library, ()):
            if level := _level_of_version(version):
                symbols = (name for name, own in image.imports.items() if own == version)
                yield level, f"{min(symbols, default=library)}@{version}"
    for link in graph.links[node]:
        if link.kind == "system" and link.need.name in SYSTEM_LIBRARIES:
            yield SYSTEM_LIBRARIES[link.need.name], link.need.name
        elif link.kind in ("wheel", "host", "provided"):
            yield _FIRST_WITH_RUNPATH, f"a run path, to find {link.need.name}"
    if image.bionic:
        yield from image.bionic.features
        if image.bionic.level and image.bionic.level < 1000:  # 10000 stands for a preview.
            yield image.bionic.level, f"API level {image.bionic.level}, which it was built for"


def _level_of_version(version: str) -> int | None:
    match = re.fullmatch(r"LIBC_(?:(\d\d)|(\w+))", version)
    if not match:
        return None
    return int(match[1]) if match[1] else _LETTERS.get(match[2])
