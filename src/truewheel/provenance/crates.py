"""Lists the Rust crates that are compiled into an extension, as cargo resolves them.

Format: https://doc.rust-lang.org/cargo/commands/cargo-metadata.html
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from truewheel.config.component import Component, purl
from truewheel.errors import problem
from truewheel.provenance.crate_files import read_crate
from truewheel.util import processes

_Json = Mapping[str, Any]
_BUILD_TOOLS = {"cc", "cmake", "autotools"}


def linked_crates(manifest: Path, target: str, options: Sequence[str], env: Mapping[str, str]) -> list[Component]:
    """Return the crates that are linked into the one at `manifest`, each with the code that it vendors.

    Macros and the dependencies of build scripts are left out, since they only run at build time.
    """
    output = _cargo("metadata", ["--format-version=1", f"--filter-platform={target}", *options], manifest, env)
    metadata = json.loads(next(line for line in output.split("\n") if line.startswith("{")))
    root = metadata["resolve"]["root"]
    if not root:
        return []
    packages = {package["id"]: package for package in metadata["packages"]}
    nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
    # `cargo metadata` turns on the features that tests, macros and the rest of the workspace ask for. This does not.
    arguments = [f"--package={packages[root]['name']}", f"--target={target}", "--edges=no-dev", "--prefix=none"]
    built = set(re.findall(r"^(\S+) v(\S+)", _cargo("tree", [*arguments, *options], manifest, env), re.MULTILINE))

    folders = {Path(package["manifest_path"]).parent for package in packages.values()}
    components = []
    for crate in _linked(root, packages, nodes, built):
        component = _component(packages[crate], _may_compile(packages[crate], nodes[crate], packages), folders)
        # A workspace's member is the project's own code, unless a licence file of its own shows it to be vendored.
        if component.texts or crate not in metadata["workspace_members"]:
            components.append(component)
        else:
            components += component.contains
    return components


def _cargo(command: str, arguments: Sequence[str], manifest: Path, env: Mapping[str, str]) -> str:
    output = bytearray()
    words = ["cargo", command, "--quiet", "--color=never", f"--manifest-path={manifest}", *arguments]
    result = processes.run(words, env=env, cwd=manifest.parent, on_output=output.extend)
    if result.status != 0 or not output:
        cause = f"its crates cannot be listed:\n{result.tail(10)}"
        raise problem("build", manifest, cause, f"Run `cargo {command}` in its folder, and fix what that reports.")
    return output.decode(errors="replace")


def _linked(root: str, packages: _Json, nodes: _Json, built: Collection[tuple[str, str]]) -> list[str]:
    """Return the IDs of the crates whose code ends up in `root`, among the `built` names and versions."""
    queue, sources = [root], []
    for crate in queue:
        for dep in nodes[crate]["deps"]:
            package, kinds = packages[dep["pkg"]], {kind["kind"] for kind in dep["dep_kinds"]}
            is_built = (package["name"], package["version"]) in built
            if not is_built or _has_target(package, "proc-macro") or dep["pkg"] in queue:
                continue
            if None in kinds:  # Neither "dev" nor "build".
                queue.append(dep["pkg"])
            elif "build" in kinds and _is_source_crate(package):
                sources.append(dep["pkg"])
    return list(dict.fromkeys([*queue[1:], *sources]))


def _has_target(package: _Json, kind: str) -> bool:
    return any(kind in target["kind"] for target in package["targets"])


def _is_source_crate(package: _Json) -> bool:
    """Return whether a crate is named as one that holds a C library for build scripts, as openssl-src is."""
    return bool(package["name"].endswith(("-src", "_src")))


def _may_compile(package: _Json, node: _Json, packages: _Json) -> bool:
    """Return whether a crate can bring native code: it has a build script, whose compiler no feature has left off."""
    declared = _BUILD_TOOLS & {dep["name"] for dep in package["dependencies"] if dep["kind"] == "build"}
    is_left_off = declared and declared.isdisjoint(packages[dep["pkg"]]["name"] for dep in node["deps"])
    return _is_source_crate(package) or (_has_target(package, "custom-build") and not is_left_off)


def _component(package: _Json, may_compile: bool, crate_folders: Collection[Path]) -> Component:
    name, version, root = package["name"], package["version"], Path(package["manifest_path"]).parent
    files = read_crate(root, name, package["license_file"], crate_folders, may_compile=may_compile)
    url = purl("cargo", name, version)
    parts = tuple(
        Component(f"{name}/{folder}", version, texts=texts, purl=f"{url}#{quote(folder)}")
        for folder, texts in files.vendored.items()
    )
    expression = (package["license"] or "").replace("/", " OR ")  # An old way to write a choice.
    return Component(name, version, expression, files.own, url, parts)
