"""Lists the Rust crates that are compiled into an extension, as cargo resolves them.

Format: https://doc.rust-lang.org/cargo/commands/cargo-metadata.html
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from truewheel.config.component import Component, purl
from truewheel.errors import problem
from truewheel.provenance.reading import license_texts
from truewheel.util import processes

_LICENSE_FILE = re.compile(r"(UN)?LICEN[CS]E|COPYING|COPYRIGHT|NOTICE", re.IGNORECASE)


def linked_crates(manifest: Path, target: str, options: Sequence[str], env: Mapping[str, str]) -> list[Component]:
    """Return the crates that are linked into the one at `manifest`.

    Macros and the dependencies of build scripts are left out, since they only run at build time.
    """
    command = ["cargo", "metadata", "--quiet", "--format-version=1", f"--filter-platform={target}"]
    command += [f"--manifest-path={manifest}", *options]
    output = bytearray()
    result = processes.run(command, env=env, cwd=manifest.parent, on_output=output.extend)
    documents = [line for line in output.splitlines() if line.startswith(b"{")]
    if result.status != 0 or not documents:
        cause = f"its crates cannot be listed:\n{result.tail(10)}"
        raise problem("build", manifest, cause, "Run `cargo metadata` in its folder, and fix what that reports.")
    metadata = json.loads(documents[0])
    packages = {package["id"]: package for package in metadata["packages"]}
    nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
    queue = [metadata["resolve"]["root"]] if metadata["resolve"]["root"] else []
    for crate in queue:
        for dep in nodes[crate]["deps"]:
            is_macro = any("proc-macro" in built["kind"] for built in packages[dep["pkg"]]["targets"])
            is_normal = any(kind["kind"] is None for kind in dep["dep_kinds"])  # Neither "dev" nor "build".
            if is_normal and not is_macro and dep["pkg"] not in queue:
                queue.append(dep["pkg"])
    components = {crate: _component(packages[crate]) for crate in queue[1:]}
    # A workspace's member is the project's own code, unless a licence file of its own shows it to be vendored.
    members = metadata["workspace_members"]
    return [component for crate, component in components.items() if component.texts or crate not in members]


def _component(package: Mapping[str, Any]) -> Component:
    folder = Path(package["manifest_path"]).parent
    files = {path for path in folder.iterdir() if _LICENSE_FILE.match(path.name)}
    if package["license_file"]:
        files.add(folder / package["license_file"])
    name, version = package["name"], package["version"]
    expression = (package["license"] or "").replace("/", " OR ")  # An old way to write a choice.
    return Component(name, version, expression, license_texts(sorted(files)), purl("cargo", name, version))
