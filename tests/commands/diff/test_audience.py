"""Who is left behind, held against the tags that `packaging` gives an installer."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging import tags

from truewheel.analysis.audience import Offer, compare_audiences
from truewheel.wheel.wheelfile import parse_name

MACHINES = [
    *([f"manylinux_2_{old}_x86_64" for old in range(minor, 4, -1)] for minor in (17, 28, 34)),
    *([f"musllinux_1_{old}_x86_64" for old in range(minor, -1, -1)] for minor in (1, 2)),
    *(list(tags.mac_platforms(version, "x86_64")) for version in ((10, 9), (10, 13), (11, 0), (14, 0))),
    *(list(tags.mac_platforms(version, "arm64")) for version in ((11, 0), (14, 0))),
    ["win_amd64"],
    ["a_system_with_no_wheels"],
]
INTERPRETERS = [*(((3, minor), f"cp3{minor}") for minor in range(8, 16)), ((3, 14), "cp314t")]
USERS = [
    [*tags.cpython_tags(version, [abi], machine), *tags.compatible_tags(version, f"cp3{version[1]}", machine)]
    for machine, (version, abi) in itertools.product(MACHINES, INTERPRETERS)
]
PYTHONS = ["cp39-cp39", "cp312-cp312", "cp314-cp314", "cp314-cp314t", "cp39-abi3", "cp312-abi3"]
PLATFORMS = [
    *("manylinux_2_17_x86_64", "manylinux_2_28_x86_64", "manylinux_2_34_x86_64", "win_amd64"),
    *("musllinux_1_1_x86_64", "musllinux_1_2_x86_64", "macosx_10_9_x86_64", "macosx_10_13_universal2"),
    *("macosx_11_0_arm64", "macosx_14_0_arm64", "macosx_14_0_x86_64"),
]
TAGS = st.sampled_from([*map("-".join, itertools.product(PYTHONS, PLATFORMS)), "py3-none-any", "py3-none-win_amd64"])


def offers(version, wheel_tags, requires_python=""):
    names = [f"demo-{version}-{tag}.whl" for tag in wheel_tags]
    return [Offer(name, parse_name(Path(name)), requires_python, None) for name in names]


def picked(user, wheel_tags):
    return next((str(tag) for tag in user if str(tag) in wheel_tags), None)


@settings(max_examples=150)
@given(st.sets(TAGS, min_size=1, max_size=5), st.sets(TAGS, max_size=4), st.integers(0, 2))
def test_a_change_breaks_exactly_when_an_installer_finds_no_wheel(old, added, dropped):
    new = {*sorted(old)[dropped:], *added}
    changes, pairs = compare_audiences(offers(1, sorted(old)), offers(2, sorted(new)))
    picks = {(picked(user, old), picked(user, new)) for user in USERS}
    assert any(change.breaks for change in changes) == any(was and not now for was, now in picks)
    compared = {tuple(offer.file_name[len("demo-1-") : -len(".whl")] for offer in pair) for pair in pairs}
    assert compared >= {(was, now) for was, now in picks if was and now}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("cp312-cp312-manylinux2014_x86_64", "cp312-cp312-manylinux_2_17_x86_64", []),
        ("cp312-cp312-macosx_10_9_universal2", "cp312-cp312-macosx_11_0_arm64", [("platform", "removed")]),
        ("cp312-cp312-android_24_x86_64", "cp312-cp312-android_26_x86_64", [("floor", "raised")]),
        ("cp312-cp312-musllinux_1_2_x86_64", "cp312-cp312-musllinux_1_1_x86_64", [("floor", "lowered")]),
        ("cp312-cp312-manylinux_2_17_x86_64", "cp312-cp312-linux_x86_64", [("floor", "raised")]),
        ("cp312-cp312-win32", "cp313-cp313-win32", [("python", "removed"), ("python", "added")]),
    ],
)
def test_the_kind_of_change(old, new, expected):
    changes, _ = compare_audiences(offers(1, [old]), offers(2, [new]))
    assert [(change.topic, change.action) for change in changes] == expected


def test_requires_python_narrows_a_tag():
    changes, _ = compare_audiences(offers(1, ["cp38-abi3-win32"], ">=3.9"), offers(2, ["cp38-abi3-win32"], ">=3.10.2"))
    assert [(change.name, change.new) for change in changes] == [("CPython 3.9", ""), ("CPython 3.10", "3.10.2")]
