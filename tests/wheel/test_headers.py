import pytest

from truewheel.wheel.headers import metadata_values, wheel_values, with_metadata, with_wheel_fields


@pytest.mark.parametrize(
    "text",
    [
        "Tag: a\nTag: b\n",
        "Tag: a\r\nTag: b",
        "Tag: a\rTag: b\r",
        "\n\nTag: a\n\nTag: b\n",
        "TAG : a \n  tag:b\n",
        "Tag: a\nnot a field\nTag: b\n",
    ],
)
def test_every_line_of_wheel_is_read(text):
    assert wheel_values(text, "Tag") == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("License: MIT\nlicense: BSD \n", ["MIT", "BSD"]),
        ("\r\rName: demo\rLicense: MIT\r", ["MIT"]),
        ("License: © Zoë\u2028Ltd\n", ["© Zoë\u2028Ltd"]),
        ("License: one\r\n  License: two\r\nName: demo\r\n", ["one\n  License: two"]),
        ("Name: demo\nnot a field\nLicense: MIT\n", ["MIT"]),
        ("Name: demo\n\nLicense: in the description\n", []),
    ],
)
def test_metadata_values(text, values):
    assert metadata_values(text, "License") == values


def test_an_edit_of_wheel_moves_the_key_to_the_end():
    assert with_wheel_fields("tag : a\r\n\r\nGenerator:x \r\n", {"Tag": ["b", "c"]}) == "Generator:x \nTag: b\nTag: c\n"


def test_an_edit_of_metadata_keeps_the_order_and_the_description():
    edited = with_metadata("A: 1\n 2\nB:é\n\tf\na: 3\n\nA: text\n", {"C": ["5"], "A": ["4"]})
    assert edited == "A: 4\nB:é\n\tf\nC: 5\n\nA: text\n"
