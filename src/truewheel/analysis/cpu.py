"""Reports binaries that need a newer CPU than their tag promises."""

from collections.abc import Iterator, Mapping

from truewheel.binary.elf.reader import ElfImage
from truewheel.errors import Finding, new_finding
from truewheel.errors.hints import Hint, Option
from truewheel.graph import Graph
from truewheel.util.versions import Version
from truewheel.wheel.wheelfile import Wheel


def cpu_findings(graph: Graph, wheel: Wheel | None, support: Mapping[str, Version]) -> Iterator[Finding]:
    """Report each binary that is marked as needing x86-64-v2 or later."""
    accepted = max(support.get("cpu", (1,))[0], wheel.manifest.cpu_level if wheel else 1)
    for node in graph.links:
        image = node.images[0]
        if isinstance(image, ElfImage) and image.cpu_level > 1:
            level = f"x86-64-v{image.cpu_level}"
            cause = f"{' → '.join(graph.chain(node))} needs an {level} CPU, but the tag promises any x86-64"
            if image.cpu_level > accepted:
                option = Option("--support", f"cpu={level}")
                hint = Hint("Build it with `-march=x86-64`, or accept this with ", option, ".")
                yield new_finding("cpu-level", node.location, cause, hint)
            else:
                yield new_finding("cpu-level", node.location, f"{cause}; this was accepted", severity="note")
