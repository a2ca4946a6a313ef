"""Lists what a wheel's check does not cover, so that not looking is never taken for passing."""

from collections.abc import Iterator, Sequence

from truewheel.analysis.python_api import has_api_list, python_symbols
from truewheel.analysis.survey import Survey, by_library
from truewheel.commands.check.subject import WheelSubject
from truewheel.errors import Finding
from truewheel.results import Unexamined


def unexamined(subject: WheelSubject, surveys: Sequence[Survey], findings: Sequence[Finding]) -> Iterator[Unexamined]:
    """Yield the members that were not judged as binaries, and the libraries and symbols that could not be seen."""
    scan = subject.scan
    yield from (Unexamined(member, "marked as data") for member in scan.payload)
    yield from (Unexamined(member, "WebAssembly, but not a side module") for member in scan.webassembly)
    yield from (
        Unexamined(member, "named like a library, but in no format that can be loaded") for member in scan.unknown
    )
    yield from (
        Unexamined(finding.file, "not a valid binary") for finding in scan.findings if finding.code == "bad-binary"
    )
    surveyed = {node.location for survey in surveys for node in survey.graph.links}
    why = "not for this wheel's platform" if surveys else "the platform's rules could not be applied"
    yield from (Unexamined(node.location, why) for node in scan.nodes if node.location not in surveyed)
    has_unknown_libraries = any(finding.code == "unknown-library" for finding in findings)
    for survey in surveys:
        yield from _unseen_libraries(survey)
        yield from survey.platform.not_examined(survey.graph)
        graph, name = survey.graph, subject.wheel.name
        if any(graph.all_links("missing")):
            what = "the libraries that a dependency may have" if has_unknown_libraries else "the missing libraries"
            yield Unexamined(what, "what they define, and need of the system, is unknown")
        is_listed = survey.platform.lists_python_symbols or has_api_list(name)
        if not is_listed and any(python_symbols(graph, node) for node in graph.links):
            yield Unexamined("the use of Python's C API", f"there is no list of symbols for {'.'.join(name.abis)}")


def _unseen_libraries(survey: Survey) -> Iterator[Unexamined]:
    unseen = ((node, link) for node, link in survey.graph.all_links("external", "provided") if not link.target)
    for name, ((_, link), *_) in by_library(survey, unseen).items():
        owner = link.provider.distribution if link.provider else "users' machines"
        yield Unexamined(name, f"left to {owner}; `--with` can look into a copy")
    below = (
        link for links in survey.graph.beside.values() for link in links if link.kind == "provided" and not link.target
    )
    for name in dict.fromkeys(survey.platform.file_name(link.need) for link in below):
        yield Unexamined(name, "a dependency needs it, and nothing that was given has it")
