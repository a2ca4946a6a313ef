import __future__

import pytest

from truewheel.errors import FormatError
from truewheel.platforms.windows.hook import Hook, read_hook, with_hook

HOOK = Hook(("../démo.libs", "odd\"'name"), ("../démo.libs/a.dll",), ("plugins",))
SOURCES = [
    "",
    "# only a comment",
    "x = 1",
    '"""Doc é."""',
    '#!/usr/bin/env python\n# comment\n\n"""Doc\né.\n"""\n\nx = 1\n',
    '("Doc" \n "é")  # comment\nfrom __future__ import (annotations,\n  division)\ndef f(a: Missing): pass\nx = "é"\n',
    '"Doc é"; from __future__ import annotations; x = 1; y = 2\n',
    '"Doc" ; \\\n  x = 1\n',
    '"Doc";\nx = 1\n',
    '"not a docstring".upper()\nx = 1\n',
    'f"nor this"\nx = 1\n',
    "@(lambda f: 1)\ndef x(): pass\n",
    "\x0c\nif True:\n\tx = 1\n",
    "try: x = 1\nfinally: pass\n",
]


def behaviour(source):
    code = compile(source, "__init__.py", "exec", dont_inherit=True)
    names = {"__file__": "pkg/__init__.py"}
    exec(code, names)
    plain = {name: value for name, value in names.items() if name != "__builtins__" and not callable(value)}
    return sorted(names), plain, code.co_flags & __future__.annotations.compiler_flag


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
@pytest.mark.parametrize("text", SOURCES)
def test_the_package_behaves_as_before(text, encoding, line_end):
    cookie = "# -*- coding: latin-1 -*-\n" if encoding == "latin-1" else ""
    source = (cookie + text).replace("\n", line_end).encode(encoding)
    hooked = with_hook(source, HOOK)
    assert behaviour(hooked) == behaviour(source)
    assert read_hook(hooked) == HOOK
    assert with_hook(hooked, HOOK) == hooked
    if b"\n" in source or b"\r" in source:
        assert hooked.replace(line_end.encode(), b"").count(b"\n") == 0


def test_a_hook_with_two_arguments_is_read_and_replaced():
    old = b"# truewheel: begin.\n_truewheel_find_dlls(['../a.libs'], ['b.dll'])\n# truewheel: end\nx = 1\n"
    assert read_hook(old) == Hook(("../a.libs",), ("b.dll",))
    assert with_hook(old, HOOK) == with_hook(b"x = 1\n", HOOK)


def test_the_hook_runs_before_the_first_import():
    hooked = with_hook(b'"""Doc."""\nfrom . import _ext\n', HOOK)
    assert hooked.startswith(b'"""Doc."""\n# truewheel: begin') and hooked.endswith(b"end\nfrom . import _ext\n")


def test_syntax_from_a_later_python_is_no_obstacle():
    assert with_hook(b"lazy import os\nx = t'{y}' ?? 1\n", HOOK).endswith(b"end\nlazy import os\nx = t'{y}' ?? 1\n")


@pytest.mark.parametrize("source", [b'"""never closed', b"x = '\xff'", b"# coding: nonsense\n"])
def test_a_file_that_is_not_python(source):
    with pytest.raises(FormatError):
        with_hook(source, HOOK)
