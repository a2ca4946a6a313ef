"""Explains the compilers' errors that come from building for a named target."""

import re

ABSENT_INPUT = re.compile(r"\.h(pp)?: No such file|cannot find -l|unable to find library -l")
_OF_THIS_MACHINE = re.compile(
    r"is this machine's, and not for|Could (NOT|not) find|Dependency .* not found|pkg-config search"
)
_CXX_LIBRARY = re.compile(r"fatal error: [a-z_]+: No such file|undefined reference to .(std::|operator|__cxa|__gxx)")
_POSIX_HEADER = re.compile(
    r"\b(sys/(mman|socket|wait|ioctl|resource|select)|dlfcn|linux/\w+|arpa/\w+|netinet/\w+)\.h: No such file"
)
_NOT_RUNNABLE = re.compile(r"Exec format error|cannot execute binary file|which this machine cannot run")


def cure_for_target(target: str, output: str) -> str:
    """Return advice on a failed build's output, as sentences and a space, or nothing if the target is not the cause."""
    if target.startswith("musllinux") and _CXX_LIBRARY.search(output):
        return "This target has no C++ library. Leave it out, and build on a musl system, such as Alpine. "
    if "the CPU that -m" in output:
        return "Build without `-march=native`, since users have other CPUs. `-march=x86-64-v3` names a level instead. "
    if target.startswith("musllinux") and "has no OpenMP" in output:
        return "This target has no OpenMP runtime. Build without it, or on a musl system, such as Alpine. "
    if target.startswith("windows") and _POSIX_HEADER.search(output):
        return (
            "`sys.platform` names this machine while a project is built. Have the build ask "
            "`sysconfig.get_platform()` instead, or build on Windows. "
        )
    if _NOT_RUNNABLE.search(output):
        return "The build runs a program that it compiled for the target. Have it use `CC_FOR_BUILD` for that one. "
    if ABSENT_INPUT.search(output) or _OF_THIS_MACHINE.search(output):
        return (
            f"The compiler for {target} sees none of this machine's headers and libraries. Build the dependency from "
            "its source, with a recipe in `[tool.truewheel.deps]`. "
        )
    return ""
