"""A project that is nothing but one recipe, for tests of what gets built."""

import os
from pathlib import Path

import truewheel
from support.compiled_project import write
from support.rigs import run

MESON = """project('tiny', 'c', version: '4.1')
tiny = library('tiny', 'tiny.c', c_args: '-DANSWER=@0@'.format(get_option('answer')), install: true)
install_headers('tiny.h')
import('pkgconfig').generate(tiny)
"""
MESON_OPTIONS = "option('answer', type: 'integer', value: 1)\n"
CONFIGURE_AC = """AC_INIT([tiny], [4.1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
LT_INIT([win32-dll])
AC_ARG_WITH([answer], [], [], [with_answer=1])
AC_DEFINE_UNQUOTED([ANSWER], [$with_answer])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
MAKEFILE_AM = """lib_LTLIBRARIES = libtiny.la
libtiny_la_SOURCES = tiny.c
libtiny_la_LDFLAGS = -no-undefined
include_HEADERS = tiny.h
"""
TINY = {"tiny.c": "int tiny(void) { return ANSWER; }\n", "tiny.h": "int tiny(void);\n#define OFFSET 0\n"}


def declare(keys, files=None):
    """Write the project `p`, whose recipe `tiny` has these keys, and return it."""
    write("p", {"pyproject.toml": f"[tool.truewheel.deps.tiny]\n{keys}\n", **(files or {})})
    return Path("p")


def built(project="p", **options):
    """Build the project's recipes, and return the last one's prefix."""
    return Path(truewheel.env(project, **options)["CMAKE_PREFIX_PATH"].split(os.pathsep)[-1])


def commit(folder, *more):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    for step in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "x"], *more):
        run("git", *identity, *step, cwd=folder)


def hide_programs(monkeypatch, *names):
    """Replace PATH by a folder of links to all its programs but these."""
    folder = Path("programs").absolute()
    folder.mkdir()
    for program in (path for top in os.get_exec_path() for path in Path(top).glob("*")):
        if program.name not in names and not (folder / program.name).is_symlink():
            (folder / program.name).symlink_to(program)
    monkeypatch.setenv("PATH", str(folder))
