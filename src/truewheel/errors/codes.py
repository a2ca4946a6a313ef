"""Every finding code, with its severity and its meaning.

Codes are public: a released one is never renamed or removed. scripts/update-code-tables copies this table into
docs/checks.md.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]


class Code(NamedTuple):
    """What findings of one code mean, and how the commands weigh them."""

    severity: Severity
    meaning: str
    # The other severities that it can have, each with the condition.
    also: Mapping[Severity, str] = MappingProxyType({})
    # Its severity in `repair` and `show`, if a repair mends it or can go on in spite of it.
    in_repair: Severity | None = None
    # No portable tag is true of such a wheel, but it works on the machine that built it.
    works_locally: bool = False
    # It breaks a limit that the maintainer set for releases, which does not bind a user's own build.
    is_declared_limit: bool = False
    # As an error, it may be about the code that all of a release's wheels share, so `build` delivers none of them.
    fails_release: bool = False
    # Set if it keeps a wheel from being verified even when it is no error. The words are for `build`'s summary.
    not_verified_because: str = ""


_TAG = {
    "false-tag": Code(
        "error",
        "A binary needs a newer glibc, C++ runtime or macOS than the tag says, uses the other C library, or lacks a"
        " slice",
        in_repair="warning",
    ),
    "support": Code(
        "error",
        "A binary, or the tag, misses a floor that `support` declares",
        also={"note": "for a declared point release of macOS, which no tag can name"},
        is_declared_limit=True,
    ),
    "wrong-arch": Code("error", "An extension, or all of the code, is for another system or architecture"),
    "wrong-platform": Code(
        "error", "A binary is for a related system: Android and Linux, or macOS, iOS and its simulator, are mixed up"
    ),
    "mixed-platforms": Code("error", "The claims, or the binaries of an `any` wheel, are for several platforms"),
    "mixed-libc": Code(
        "error",
        "Some binaries are for glibc and others for musl",
        also={"warning": "for a glibc library that musl can load"},
    ),
    "no-policy": Code(
        "error",
        "No manylinux or musllinux tag allows what a binary needs, or nothing shows which ABI of Pyodide it is for",
        works_locally=True,
    ),
    "cpu-level": Code(
        "error",
        "A binary needs a newer CPU than the tag promises; [the CPU check](cpu.md) tells how that is known",
        also={
            "warning": "if that code may never run, or may be chosen at run time",
            "note": "once `support.cpu` accepts that level",
        },
        works_locally=True,
    ),
    "program-loader": Code(
        "error", "A program names a dynamic loader by another path than its ABI's", works_locally=True
    ),
    "any-tag": Code("error", "A wheel for `any` platform holds native code"),
    "tag-mismatch": Code(
        "error",
        "The file name and `WHEEL` disagree",
        also={"warning": "if they share a Python and ABI tag, since installers go by the file name"},
    ),
    "python-tag": Code(
        "error",
        "A claimed Python cannot import an extension, going by its suffix, the Python library that it links or, under "
        "`py3`, the C API that it uses",
        also={
            "warning": "if a word precedes a good suffix, as in `MPI.mpich.abi3.so`, if the package may load the file"
            " by its path, or for a spare file that no claimed Python imports or links"
        },
        in_repair="warning",
    ),
    "abi3": Code("error", "A binary uses more than the stable ABI of the tagged version"),
    "no-module-init": Code(
        "warning",
        "A file is named like an extension and exports no init function for that name, or is an extension that kept"
        " its `lib` prefix",
        also={"note": "for a library that uses nothing of Python, in a package that opens libraries"},
    ),
    "system-name": Code(
        "warning",
        "A library in the wheel is linked by the name of a system library or a runtime, so another copy may be used",
        also={"note": "for Microsoft's runtime, unless it is old enough to crash other packages"},
    ),
    "foreign-binary": Code(
        "warning", "Another platform's binary lies beside the native ones; `--data` marks it as payload"
    ),
    "no-binaries": Code(
        "warning",
        "A platform is claimed, and there is no native code, or none that the wrapper seems to open",
        also={"error": "in `repair`, which has nothing to do"},
        works_locally=True,
    ),
    "unknown-platform": Code(
        "warning",
        "The wheel is for a platform such as FreeBSD, or for a newer ABI of Pyodide, whose rules are not known",
        also={"error": "in the commands that must read them"},
    ),
    "wasm-features": Code("error", "A side module uses threads, or the exceptions model that its Pyodide ABI lacks"),
    "narrow-tag": Code("note", "Nothing uses Python's C API, so `py3-none` would do"),
}

_SELF_CONTAINED = {
    "missing-library": Code(
        "error",
        "A needed library or side-by-side assembly is not in the wheel, of the system, or recorded as external",
        also={"warning": "if only plugins need it, or if it is delay-loaded"},
    ),
    "unreachable-library": Code(
        "error",
        "A needed library is in the wheel or in a dependency, where the loader does not look",
        also={
            "warning": "if the package may load it by hand, if a plugin needs it, or if it is opened or loaded late",
            "note": "if the package loads it beforehand, or when `repair` has linked it or kept its name",
        },
    ),
    "undefined-symbol": Code(
        "error",
        "Nothing that is loaded defines a needed symbol, or symbol version",
        also={
            "warning": "if it is delay-loaded; and in `repair` and `show`, unless a symbol version or a whole slice's"
            " definition is lacking"
        },
    ),
    "wrong-signature": Code(
        "error",
        "A side module imports one of the runtime's functions with another signature",
        also={"warning": "for a function of another side module; and in `repair` and `show`"},
    ),
    "shadowed-symbol": Code("warning", "Pyodide's runtime has a symbol too, and so replaces the linked library's"),
    "loaded-twice": Code("warning", "Pyodide's ABI 2025_0 loads a library once for each folder that links it"),
    "undeclared-provider": Code(
        "error",
        "A library is recorded as another distribution's, which is not required on this system",
        also={"warning": "if only an extra requires it"},
    ),
    "unpinned-provider": Code(
        "warning", "A library has a name that another distribution's repair gave it, and any release of that will do"
    ),
    "shared-name": Code(
        "warning", "Different libraries in the wheel are linked or opened under one name, or one hides another"
    ),
    "unknown-library": Code(
        "warning", "A library is not in the wheel, and a run path leads into a dependency that was not looked into"
    ),
    "unknown-symbol": Code(
        "warning",
        "A symbol may come from an external library, one with no export list or one that is not linked, or only a late"
        " musl or Pyodide has it",
        also={"note": "if that library is always loaded along with the side module that needs it"},
    ),
    "old-runtime": Code(
        "warning",
        "The wheel's Visual C++ runtime is older than the compiler",
        also={
            "error": "if `repair` would bundle it",
            "note": "unless the runtime is before 14.40 and the compiler is not",
        },
    ),
    "dependent-load-flags": Code(
        "warning",
        "A DLL restricts its own search, which can hide the wheel's DLLs",
        also={"note": "when `repair` has cleared the flags"},
    ),
    "optional-library": Code("note", "A weakly linked library is absent"),
}

_CLEAN = {
    "executable-stack": Code(
        "error",
        "A library asks for an executable stack, so glibc 2.41 and later refuse to load it",
        also={"warning": "when `repair` has cleared the flag"},
    ),
    "thread-local": Code(
        "error",
        "A library that is opened at run time has initial-exec thread-local storage: any on musl or Android, or more"
        " than glibc keeps room for",
        also={
            "warning": "if it is too much only when several of the wheel's libraries are in one process, or a program"
            " may have started with it"
        },
    ),
    "relocations": Code(
        "error",
        "The loader does not apply a binary's relocations: IFUNC on musl, RELR without its glibc version, or Android's"
        " packing",
        also={
            "warning": "for RELR on musl, unless `support` declares 1.2.4, which has it, and for a program's library"
            " that calls libc's string functions without linking it"
        },
    ),
    "page-size": Code(
        "error",
        "A binary's segments are not aligned for the pages of every kernel of its architecture",
        works_locally=True,
    ),
    "not-loadable": Code(
        "error",
        "A program is used as a library, or is static and names a loader; a library forbids being opened at run"
        " time, or links a sanitizer; or WebAssembly named `.so` is no side module",
        also={"warning": "if a program may have started with that library"},
    ),
    "cxx-runtime": Code("warning", "A library exports a statically linked libstdc++, which clashes with the system's"),
    "libpython": Code(
        "error",
        "An extension, or a macOS program, links Python's own library",
        also={"note": "when `repair` has removed the link"},
    ),
    "bad-signature": Code(
        "error",
        "An arm64 slice, or a PE file that demands one, has no valid signature; or a hardened program links a library"
        " from outside its team",
        also={"warning": "for an x86_64 slice"},
    ),
    "too-large": Code(
        "error",
        "The file is over `max-size`",
        also={"warning": "if that is not set, and the file is over PyPI's usual 100 MiB"},
        is_declared_limit=True,
    ),
    "stray-rpath": Code(
        "warning",
        "A search path names the build machine's folder or the current one, or an external is looked for only there",
        also={"note": "when `repair` has removed it, or if dyld never follows it"},
    ),
    "duplicate-rpath": Code(
        "warning", "A Mach-O file has one rpath twice", also={"error": "if dyld refuses that for the file's SDK"}
    ),
    "dyld-refuses": Code(
        "error",
        "A Mach-O file breaks a rule that dyld holds files of its SDK to",
        also={"warning": "if only some releases of macOS do", "note": "when `repair` has mended it"},
    ),
    "bionic-refuses": Code("error", "An ELF file breaks a rule of Android's loader"),
    "app-packaging": Code("warning", "An iOS app's build cannot make a framework of a binary that the App Store takes"),
    "letter-case": Code("warning", "A library is found only on a volume that ignores letter case"),
    "duplicate-file": Code("note", "Two members of 1 MiB or more are the same"),
    "debug-data": Code("note", "At least 1 MB of the wheel, and a twentieth of it, is debug data"),
    "shared-top-level": Code(
        "warning",
        "A name such as `tests` or `docs` installs at the top of site-packages, where other wheels put theirs",
    ),
    "leftover": Code("note", "The wheel has cached bytecode, or the files of an editor or a build tool"),
    "not-executable": Code("warning", "A Linux or macOS program lacks its execute bit"),
    "purelib": Code(
        "note", "Native code installs into purelib", also={"warning": "if other native code is in platlib"}
    ),
    "unlicensed": Code(
        "warning",
        "A bundled library or a linked crate has no known owner or no licence text, or is Microsoft's debug runtime",
        also={"note": "for another tool's bundle, in which a library counts as covered if its name comes up"},
    ),
}

_PACKAGING = {
    "record": Code(
        "error",
        "A file does not match RECORD, or is missing",
        also={
            "warning": "when `repair` has rewritten RECORD, for a fault that only PyPI minds, or in `truewheel twine`"
        },
    ),
    "unrecorded": Code(
        "error", "A file has no strong hash in RECORD", also={"warning": "in `truewheel twine`"}, in_repair="warning"
    ),
    "symlink": Code(
        "error", "A member is a symlink", also={"warning": "for one that has become a text file"}, in_repair="warning"
    ),
    "bad-binary": Code(
        "error",
        "A binary is truncated or nonsensical, or asks for a Windows that does not exist; or a file with a binary's"
        " name is empty or a Git LFS pointer",
    ),
    "bad-metadata": Code(
        "error",
        "`METADATA`, `WHEEL` or `RECORD` is missing or invalid, or installers would stumble on a byte order mark or"
        " an opening blank line",
    ),
    "license-file": Code("error", "A `License-File` is not there"),
    "placeholder-version": Code("warning", "The version is 0.0.0, which build backends use when they find none"),
    "description": Code(
        "error",
        "The reStructuredText description does not render",
        also={"warning": "if it is over 256 KiB and so is not rendered, or is absent in `truewheel twine check`"},
    ),
    "entry-points": Code("error", "`entry_points.txt` or a script's name is malformed"),
    "file-name": Code(
        "error",
        "The name or version differs from the metadata's, or is not normalised",
        also={
            "warning": "for a variant label with no `variant.json`",
            "note": "for the spelling alone, without `--for pypi`",
        },
    ),
    "zip-layout": Code(
        "warning",
        "Stray bytes, headers that disagree, or a name that Windows may refuse",
        also={
            "error": "with `--for pypi`, and for members that cannot be unpacked or install as one file",
            "note": "for data descriptors, comments and great expansion, without `--for pypi`",
        },
    ),
    "sdist-layout": Code(
        "error", "The sdist lacks `PKG-INFO` or a build file, reaches outside its folder, or cannot be unpacked"
    ),
    "release": Code(
        "error",
        "The files disagree on name, version, summary or requirements. Variants need only agree on the version, and"
        " for `check` a dependency is a release of its own.",
        also={"warning": "in `truewheel twine`"},
    ),
}

_PYPI = {
    "pypi-tag": Code("error", "PyPI refuses the platform tag, as it does `linux_x86_64`, or a variant label"),
    "local-version": Code("error", "The version has a `+` part"),
    "direct-url": Code("error", "A requirement, or a `Provides-Dist` or `Obsoletes-Dist`, is given by URL"),
    "classifier": Code("error", "A classifier is unknown or deprecated"),
    "pypi-metadata": Code("error", "A summary, URL, label, e-mail address or metadata version that PyPI refuses"),
}

_UNREADABLE = {
    "io": Code("error", "A file cannot be read, written or run, or changed while it was in use"),
    "bad-name": Code("error", "A file is named like neither a wheel nor an sdist"),
    "bad-archive": Code("error", "An archive is truncated, damaged or of an unsupported kind"),
    "bad-member": Code("error", "A member's name is unsafe or repeated, or cannot be installed"),
    "past-limit": Code("error", "The input is past one of [the limits](limits.md)"),
    "unchecked": Code("error", "The error that ended a file's check has an ignored code, so this stands in for it"),
    "usage": Code("error", "The call or the configuration is wrong; the exit status is 2"),
}

_REPAIR = {
    "other-distribution": Code(
        "error", "A library belongs to another installed distribution, which `--provided-by` does not name"
    ),
    "unreachable": Code("error", "A binary is installed where it cannot reach a library that it needs"),
    "not-backportable": Code(
        "error", "A binary needs something that [a backport](backporting.md) has no cure for", works_locally=True
    ),
    "merge": Code(
        "error",
        "Two wheels cannot be merged, or a file that is not code differs between them",
        also={"warning": "for such a file in `truewheel delocate-merge`, where the second wheel's is taken"},
    ),
    "name-clash": Code("error", "Two different libraries must keep one name in one folder"),
    "cannot-edit": Code(
        "error", "A binary has no room for its edit or cannot be edited safely, or an `__init__.py` is not valid Python"
    ),
    "output-clash": Code("error", "The output would replace an input, or another output of the same call"),
    "not-a-binary": Code("error", "`show` was given neither a wheel nor a binary"),
    "no-such-release": Code("error", "The index does not have the release that `diff` was given"),
    "no-such-library": Code("error", "`show --why` matches no library"),
    "moved-program": Code("warning", "A program had to move into site-packages, away from files that it may look for"),
    "debug-files": Code("warning", "`--debug-dir` has nothing to keep, or a separate debug file cannot be kept"),
    "unused-provider": Code("warning", "A `--provided-by` distribution provides nothing that the wheel needs"),
    "unknown-owner": Code("warning", "No package owns a bundled library, so the wheel carries no licence for it"),
    "no-license-text": Code("warning", "A bundled package's licence text was not found"),
    "copyleft": Code("warning", "A bundled package is under the GPL, and the wheel is not"),
    "signature": Code(
        "note",
        "An edit voided a signature, which was replaced or removed",
        also={"warning": "for a Mach-O file that was signed with a certificate, or was hardened"},
    ),
    "framework": Code("note", "A macOS framework is bundled as its library alone"),
    "delay-load": Code("note", "A delay-loaded or included library is now loaded at once"),
    "unused-external": Code(
        "note", "An `--external` glob matches no link, and is recorded for libraries that are opened at run time"
    ),
}

_VERIFY = {
    "fetch": Code("error", "A pinned Python, sysroot or program is not in the cache, and cannot be downloaded intact"),
    "interpreter": Code("error", "The Python cannot be run, or cannot make a virtual environment"),
    "install": Code(
        "error", "The wheel, the project or the test requirements could not be installed", fails_release=True
    ),
    "load-failure": Code(
        "error",
        "A module, library, entry point or `.pth` file failed to load, or a program to link",
        also={"warning": "if an absent library is the likely cause, or only another program or a newer CPU loads it"},
        fails_release=True,
    ),
    "outside-library": Code(
        "error",
        "A library was loaded from a place that users will not have, or a program will not find one",
        also={
            "warning": (
                "if a system library was opened by its development name, outside the seal, "
                "or if a failed load left behind the machine's copy of one of the wheel's"
            )
        },
        fails_release=True,
    ),
    "outside-file": Code(
        "error",
        "The wheel needs a file or a folder of the build machine",
        also={"warning": "if the file may be an external's, or the seal itself may be in the way"},
        fails_release=True,
        not_verified_because="it works only outside the seal",
    ),
    "outside-module": Code(
        "error", "One of the wheel's packages was imported from outside the environment", fails_release=True
    ),
    "tests": Code(
        "error",
        "The test command failed",
        also={"warning": "if it passed without starting the new environment's Python"},
        fails_release=True,
        not_verified_because="its tests were not seen to use it",
    ),
    "idle-tests": Code("warning", "The test command passed and used nothing of the wheel, so it counts for nothing"),
    "load-conflict": Code(
        "error",
        "Modules that work apart crash, or run out of thread-local storage, in one process",
        also={"warning": "if one raises an exception, as alternative builds do"},
    ),
    "neighbour": Code("error", "The wheel and a project of `--with` cannot be imported into one process"),
    "duplicate-runtime": Code(
        "warning", "The wheel and a project of `--with` each load an OpenMP, BLAS or C++ runtime"
    ),
    "process-state": Code("warning", "An import changes the floating-point mode, or turns the GIL back on"),
    "nothing-exercised": Code(
        "warning",
        "Nothing was tried, or none of the native libraries, so the wheel is not verified",
        not_verified_because="none of it was exercised",
    ),
    "absent-system-library": Code(
        "warning",
        "A library that the tag promises is not on this machine, so the wheel is not verified",
        not_verified_because="a system library that it needs is not here",
    ),
    "cannot-run": Code(
        "warning",
        "The wheel is not for this Python, or an emulator falls short, so it is not verified",
        not_verified_because="this machine cannot run it",
    ),
    "no-oldest": Code(
        "warning",
        "`--oldest` has no such machine for the wheel here, so it was tried only on this one, and is not verified",
        not_verified_because="its oldest machine is not to be had here",
    ),
    "absent-external": Code(
        "warning",
        "An external library is not on this machine, so the wheel is not verified",
        not_verified_because="its external libraries are not here",
    ),
    "needs-extra": Code("note", "A module needs an optional dependency, or a plugin needs the program that loads it"),
    "slim-image": Code("note", "The wheel links system libraries that slim container images lack, such as libGL"),
    "load-order": Code("note", "A library or extension loads only after its package was imported"),
    "skipped": Code("note", "`--skip` left out a module or member"),
}

_BUILD = {
    "missing-tool": Code("error", "A program that the build needs is not installed"),
    "toolchain": Code("error", "The toolchain cannot be installed, or none can build this project for the target"),
    "recipe": Code("error", "A recipe's source could not be fetched or built, or did not install what it declares"),
    "build": Code("error", "The project's build backend failed, or could not be installed"),
    "sdk": Code(
        "error",
        "An SDK lacks the library, has several candidates, or does not fit the wrapper",
        also={
            "warning": "if a variant's wheel links none of its externals, or `develop` cannot point the loader to it"
        },
    ),
    "sdk-version": Code(
        "error",
        "A version file is missing or unclear, the versions disagree, or a wrapper would be released as 0.0.0",
        also={"warning": "if the project gives another version than the SDK's"},
        fails_release=True,
    ),
    "withheld": Code("error", "A file is not delivered, because another wheel of the build failed when it was run"),
    "sdist-contents": Code(
        "error", "The sdist lacks a file that its build needs", also={"warning": "if it holds earlier wheels"}
    ),
}

_PUBLISH = {
    "network": Code("error", "A server cannot be reached, refuses a request, or is not a package index"),
    "upload": Code("error", "The index refused a file"),
    "name-taken": Code("error", "The index, or the batch, has other bytes under a file's name"),
    "unconfirmed": Code(
        "error",
        "The index accepted a file, but its file list does not show it",
        also={"warning": "on PyPI and TestPyPI, whose lists are cached"},
    ),
    "rehearsal": Code("error", "A file came back from the rehearsal index changed or not at all, or failed `verify`"),
    "trusted-publishing": Code("error", "The CI job has no identity token, or the index refused it"),
    "attestation": Code("error", "An attestation is missing or malformed, or belongs to no file"),
    "lost-users": Code(
        "warning", "The index's last release had a wheel for a platform, Python or floor that this lacks"
    ),
    "size-jump": Code("warning", "A wheel is half again as large as in the index's last release, and 1 MB more"),
    "release-closed": Code("warning", "The release is over 14 days old, so PyPI takes no new files for it"),
    "quota": Code("note", "How much of PyPI's usual quota is left", also={"warning": "if the release does not fit"}),
    "no-file-list": Code("warning", "The index has no file list, so uploads are not confirmed"),
    "not-sent": Code("warning", "A signature or attestation was left out of the upload"),
    "uploaded": Code("note", "A file was sent before the run failed"),
}

# The codes of `check`'s rules, which `ignore` can drop.
CHECK_TOPICS = {"tag": _TAG, "self-contained": _SELF_CONTAINED, "clean": _CLEAN, "packaging": _PACKAGING, "pypi": _PYPI}
OTHER_TOPICS = {"unreadable": _UNREADABLE, "repair": _REPAIR, "verify": _VERIFY, "build": _BUILD, "publish": _PUBLISH}

IGNORABLE = frozenset(code for topic in CHECK_TOPICS.values() for code in topic)
CODES = {code: entry for topic in (CHECK_TOPICS | OTHER_TOPICS).values() for code, entry in topic.items()}
