"""Rules for the Python half of a tag: the claimed interpreters have what the binaries use of them."""

from collections.abc import Iterator

from truewheel.analysis.python_api import python_api_findings, python_symbols
from truewheel.analysis.python_tags import python_tag_findings
from truewheel.commands.check.subject import SurveyedWheel
from truewheel.errors import Finding, new_finding


def python_tag(native: SurveyedWheel) -> Iterator[Finding]:
    """Report extensions that a claimed Python cannot import, going by their suffix or the Python that they link."""
    return python_tag_findings(native.subject.wheel.name, native.survey.graph, native.survey.platform)


def c_api(native: SurveyedWheel) -> Iterator[Finding]:
    """Report symbols that the tagged CPython lacks, or that are outside the stable ABI which the tag promises."""
    return python_api_findings(native.subject.wheel.name, native.survey.graph, native.survey.platform)


def narrow_tag(native: SurveyedWheel) -> Iterator[Finding]:
    """Report a wheel that is tagged for CPython, though none of its binaries uses the C API."""
    name, nodes = native.subject.wheel.name, native.survey.graph.links
    uses_python = any(node.images[0].modules or python_symbols(native.survey.graph, node) for node in nodes)
    # Another distribution's library may be for one Python.
    links_others = any(native.survey.graph.all_links("provided", "missing"))
    if not uses_python and not links_others and all(python.startswith("cp") for python in name.pythons):
        cause = f"is tagged {name.pythons[0]}-{name.abis[0]}, though none of its binaries uses Python's C API"
        hint = "Tag it `py3-none`, so that one wheel serves every Python."
        yield new_finding("narrow-tag", native.subject.distribution.path.name, cause, hint)


RULES = (
    python_tag,
    c_api,
    narrow_tag,
)
