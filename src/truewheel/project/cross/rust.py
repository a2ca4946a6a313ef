"""Makes cargo build for a target, with the user's Rust if that can, and else with a fetched one."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from truewheel import fetch
from truewheel.project.cross.targets import CrossTarget, refusal
from truewheel.project.cross.toolchain import CrossToolchain
from truewheel.results import Progress
from truewheel.util import processes


def rust_to_fetch(target: CrossTarget, manifest: Path, variables: Mapping[str, str]) -> fetch.Program | None:
    """Return the pinned Rust, or None if the user's own has the target's standard library."""
    if shutil.which("cargo", path=variables["PATH"]) and shutil.which("rustc", path=variables["PATH"]):
        command = ["rustc", "--print", "target-libdir", "--target", _triple(target)]
        # Asked in the crate's folder, where rustup finds the project's pinned toolchain.
        process = processes.run(command, env=variables, cwd=manifest.parent)
        if process.status == 0 and os.path.isdir(process.tail(1)):
            return None
    if not (rust := fetch.rust()):
        hint = f"Install Rust with rustup, and run `rustup target add {_triple(target)}`."
        raise refusal(target.name, "needs a Rust for it, and none can be fetched for this machine", hint)
    return rust


def rust_variables(toolchain: CrossToolchain, manifest: Path, progress: Progress | None) -> dict[str, str]:
    """Return the variables to add for cargo, and for the crates that compile C or read its headers."""
    parts, own = toolchain.parts, toolchain.variables
    # bindgen's Clang would otherwise read this machine's headers.
    cxx_headers = next(parts.compiler.glob("lib/gcc/*/*/include/c++"))
    clang = [f"--target={_triple(parts.target)}", f"--sysroot={parts.sysroot}"]
    for folder in (cxx_headers, cxx_headers / parts.target.triple):
        clang += ["-cxx-isystem", str(folder)]
    variables = {
        "CARGO_BUILD_TARGET": _triple(parts.target),
        "PKG_CONFIG_ALLOW_CROSS": "1",
        "BINDGEN_EXTRA_CLANG_ARGS": f"{shlex.join(clang)} {own.get('BINDGEN_EXTRA_CLANG_ARGS', '')}".strip(),
    }
    if rust := rust_to_fetch(parts.target, manifest, own):
        (root,) = fetch.fetch([rust.bundle], progress)
        variables["PATH"] = os.pathsep.join([str((root / rust.executable).parent), own["PATH"]])
    return variables


def _triple(target: CrossTarget) -> str:
    return f"{target.platform.arch}-unknown-linux-gnu"
