"""Every exception to the properties. docs/differential.md gives the same table, and a test holds the two together."""

from collections.abc import Callable
from dataclasses import dataclass

from differential.project import is_included

# `check` counts as clean despite these warnings, since they do not say that loading is in doubt.
UNRELATED_WARNINGS = ("unlicensed", "stray-rpath", "duplicate-file")


@dataclass(frozen=True)
class Exemption:
    name: str
    # Is given the project and a disagreement.
    applies: Callable


def _is_executable_stack(project, found):
    return (
        found.property == "false-error" and found.sign == "executable-stack" and project.has_trait("executable-stack")
    )


def _is_symlink(project, found):
    return found.property == "false-error" and found.sign == "symlink" and project.has_trait("symlinks")


def _is_glibc_code_on_musl(project, found):
    is_about_libc = found.property == "false-error" and found.sign in ("false-tag", "python-tag")
    return is_about_libc and project.target == "musl" and project.has_trait("other-libc")


def _opens_what_is_not_there(project, found):
    return (
        found.property == "missed" and found.subject == "the wheel as built" and any(map(is_included, project.binaries))
    )


def _opens_without_its_folder(project, found):
    plugins = [binary for binary in project.binaries if binary.kind == "plugin"]
    return (
        found.property == "missed"
        and found.detail.endswith("opening a plugin: error 126")
        and any(not plugin.has("opened-with-its-folder") for plugin in plugins)
    )


def _preloads_packed_relocations(project, found):
    preloaded = [one for binary in filter(is_included, project.binaries) for one in (binary, *project.below(binary))]
    is_crash = found.property == "made-worse" and "exit -11" in found.detail
    return is_crash and project.target == "musl" and any(one.has("relr", "lld-relr") for one in preloaded)


def _preloads_under_a_system_name(project, found):
    is_about_policy = found.property == "false-error" and found.sign in ("no-policy", "false-tag")
    return is_about_policy and "preloads" in project.options and project.has_trait("named-like-zlib")


EXCEPTIONS = (
    Exemption("executable-stack", _is_executable_stack),
    Exemption("symlink", _is_symlink),
    Exemption("other-libc", _is_glibc_code_on_musl),
    Exemption("opened-by-name", _opens_what_is_not_there),
    Exemption("plain-load-library", _opens_without_its_folder),
    Exemption("preloaded-relr", _preloads_packed_relocations),
    Exemption("preloaded-system-name", _preloads_under_a_system_name),
)
