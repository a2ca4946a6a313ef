from types import SimpleNamespace

import pytest

from truewheel.wheel.requirements import requirements

LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def required_by(*lines):
    metadata = "".join(f"Requires-Dist: {line}\n" for line in lines)
    return requirements(SimpleNamespace(metadata_text=lambda: metadata), LINUX)


@pytest.mark.parametrize(
    ("line", "when"),
    [
        ("dep", "always"),
        ("Dep[fast] (>=1.0)", "always"),
        ("dep @ file:///a;b", "always"),
        ("dep @ file:///a;b ; extra == 'gpu'", "extra"),
        # The system decides.
        ("dep; sys_platform == 'linux'", "always"),
        ("dep; sys_platform == 'win32'", None),
        ("dep; 'Win' in platform_system", None),
        ("dep; sys.platform == 'win32'", None),
        ("dep; os_name == 'nt' and python_version >= '3'", None),
        # Anything else may hold, whatever this machine is.
        ("dep; os_name == 'nt' or python_version < '3'", "always"),
        ("dep; python_version > '3.8' and python_version < '3.9'", "always"),
        ("dep; '3.99' < python_version", "always"),
        ("dep; python_full_version == '3.7.*'", "always"),
        ("dep; python_version in '2.6 2.7'", "always"),
        ("dep; platform_machine == 'mips' and implementation_name != 'cpython'", "always"),
        ("dep; 'arm' in platform_machine and platform_release >= '99'", "always"),
        ("dep; python_version < '3.8' and python_version > '3.9'", None),
        # Extras.
        ("dep; extra == 'Big_GPU'", "extra"),
        ("dep; 'gpu' == extra and python_version < '3.8'", "extra"),
        ("dep; extra == 'gpu' and os_name == 'nt'", None),
        ("dep; extra == 'gpu' or os_name == 'posix'", "always"),
        ("dep; extra != 'gpu'", "always"),
        # Faulty lines count for as much as can be read.
        ("dep;", "always"),
        ("dep; nonsense", "always"),
        ("dep; (os_name == 'nt'", "always"),
        ("dep; os_name == nt", "always"),
        ("dep >=1.0.*; os_name == 'nt'", None),
        ("dep; python_version >= 3.8 and extra == 'gpu'", "always"),
    ],
)
def test_when_a_line_applies(line, when):
    assert required_by(line) == ({"dep": when} if when else {})


def test_a_plain_requirement_outranks_an_extra():
    assert required_by("a_b; extra == 'x'", "A.B", "a-b; extra == 'y'") == {"a-b": "always"}


@pytest.mark.parametrize(
    "marker",
    [
        "x" * 100_000,
        "(" * 100_000,
        " and ".join(f"python_version == '3.{n}' and platform_machine == 'm{n}'" for n in range(1000)),
    ],
    ids=["word", "brackets", "values"],
)
def test_a_huge_marker_is_taken_to_hold(marker):
    assert required_by(f"dep; {marker}") == {"dep": "always"}
