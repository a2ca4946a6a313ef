"""Sets the variables that make a build find the recipes' prefixes before anything else on the machine."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from truewheel.config.values import read_toml
from truewheel.project.recipes.prefix import Prefix
from truewheel.project.recipes.toolchain import Toolchain
from truewheel.util import processes
from truewheel.util.cache import key_of

_ENCODED_SEPARATOR = "\x1f"


def with_prefixes(toolchain: Toolchain, prefixes: Sequence[Prefix]) -> dict[str, str]:
    """Return the toolchain's environment, with the prefixes first on each search path and their `env` set."""
    variables, target = dict(toolchain.variables), toolchain.target
    headers, libraries = target.search_variables()
    folders = {
        "CMAKE_PREFIX_PATH": [prefix.root for prefix in prefixes],
        "PKG_CONFIG_PATH": [top / "pkgconfig" for prefix in prefixes for top in (prefix.lib, prefix.root / "share")],
        "PATH": [prefix.scripts if toolchain.is_cross else prefix.bin for prefix in prefixes],
        headers: [prefix.include for prefix in prefixes],
        libraries: [prefix.lib for prefix in prefixes],
    }
    for name, paths in folders.items():
        _prepend(variables, name, os.pathsep, [str(path) for path in paths if path.is_dir()])
    if not target.is_msvc:
        includes = [shlex.quote(f"-I{path}") for path in folders[headers]]
        # Setting CFLAGS where it was unset would replace the backend's own, optimisation included.
        for name in ("CPPFLAGS", *(variables.keys() & {"CFLAGS", "CXXFLAGS"})):
            _prepend(variables, name, " ", includes)
        options = [*(f"-L{path}" for path in folders[libraries]), *target.linker_options(folders[libraries])]
        _prepend(variables, "LDFLAGS", " ", list(map(shlex.quote, options)))
    for prefix in prefixes:
        # CMake asks these before CMAKE_PREFIX_PATH.
        package = prefix.recipe.name.lower()
        for name in variables:
            if name.lower() in (f"{package}_dir", f"{package}_root"):
                variables[name] = str(prefix.root)
        variables |= {name: prefix.expand(value) for name, value in prefix.recipe.env.items()}
    return variables


def with_rust(
    variables: Mapping[str, str], toolchain: Toolchain, prefixes: Sequence[Prefix], manifest: Path
) -> dict[str, str]:
    """Return `variables` with those added that make cargo link against the prefixes, with the toolchain's linker."""
    folders = [prefix.lib for prefix in prefixes]
    flags = [f"-Lnative={folder}" for folder in folders]
    flags += [f"-Clink-arg={option}" for option in toolchain.target.linker_options(folders)]
    # Cargo does not look at native libraries, but builds again when the flags change. A built recipe has its key in
    # its path; an existing prefix keeps its path when it is updated.
    flags += [f"--cfg=truewheel_{prefix.key}" for prefix in prefixes if prefix.recipe.source_kind == "prefix"]
    result, triple = dict(variables), rust_target(variables, manifest)
    if toolchain.linker:
        # With a named target, the flags do not reach build scripts, which must run on this machine's libraries.
        flags += [f"-Clinker={toolchain.linker}", f"--cfg=truewheel_{key_of(toolchain.identity)}"]
        result["CARGO_BUILD_TARGET"] = triple
    if flags:
        # Cargo takes the first of these sources that is set, and silently ignores the others.
        flags += _users_rustflags(variables, manifest, triple)
        if "CARGO_ENCODED_RUSTFLAGS" in variables or any(re.search(r"\s", flag) for flag in flags):
            result["CARGO_ENCODED_RUSTFLAGS"] = _ENCODED_SEPARATOR.join(flags)
        else:
            result["RUSTFLAGS"] = " ".join(flags)
    return result


def rust_target(variables: Mapping[str, str], manifest: Path) -> str:
    """Return the target triple that cargo builds for."""
    if named := variables.get("CARGO_BUILD_TARGET"):
        return named
    # Asked in the crate's folder, where rustup finds the project's pinned toolchain.
    finished = processes.run(["rustc", "-vV"], env=variables, cwd=manifest.parent)
    host = re.search(r"^host: (\S+)", finished.output, re.MULTILINE)
    return host[1] if host else ""


def _users_rustflags(variables: Mapping[str, str], manifest: Path, triple: str) -> list[str]:
    """Return the flags that cargo would pass to rustc if truewheel set none.

    Order of precedence: https://doc.rust-lang.org/cargo/reference/config.html#buildrustflags
    """
    if "CARGO_ENCODED_RUSTFLAGS" in variables:
        return [flag for flag in variables["CARGO_ENCODED_RUSTFLAGS"].split(_ENCODED_SEPARATOR) if flag]
    if "RUSTFLAGS" in variables:
        return variables["RUSTFLAGS"].split()
    home = Path(variables.get("CARGO_HOME") or Path.home() / ".cargo")
    folders = dict.fromkeys([home, *(folder / ".cargo" for folder in reversed(manifest.parents))])
    configs = [read_toml(folder / "config.toml") for folder in folders]
    for_target = [config.get("target", {}).get(triple, {}).get("rustflags", []) for config in configs]
    for_target.append(variables.get(f"CARGO_TARGET_{triple.upper().replace('-', '_')}_RUSTFLAGS", ""))
    for_all = [config.get("build", {}).get("rustflags", []) for config in configs]
    for_all.append(variables.get("CARGO_BUILD_RUSTFLAGS", ""))
    chosen = for_target if any(for_target) else for_all
    return [flag for value in chosen for flag in (value.split() if isinstance(value, str) else value)]


def _prepend(variables: dict[str, str], name: str, separator: str, items: Sequence[str]) -> None:
    if items:
        variables[name] = separator.join(filter(None, [*items, variables.get(name, "")]))
