"""Runs the compilers, and keeps what many projects share."""

import functools
import hashlib
import os
import shlex
import subprocess
from pathlib import Path

from support.rigs import rig, tool

_COMPILERS = {"musl": "musl-gcc", "aarch64": "aarch64-linux-gnu-gcc", "windows": "x86_64-w64-mingw32-gcc"}
_CLANG_TARGETS = {"aarch64": "aarch64-linux-gnu", "windows": "x86_64-w64-mingw32"}

find = functools.cache(tool)


class BuildError(Exception):
    """A compiler or a linker refused what was drawn."""


def gcc(target):
    """Return the command that compiles and links for a target."""
    # Cross compilers find lld only in a folder that they are told of.
    command = [find(_COMPILERS.get(target, "gcc")), f"-B{Path(find('ld.lld')).resolve().parent}"]
    if target == "glibc-2.17":
        root = rig("glibc217") / "x86_64-conda-linux-gnu/sysroot"
        command += [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64"]
    return command


def clang(target):
    return [find("clang"), f"--target={_CLANG_TARGETS.get(target, 'x86_64-linux-gnu')}"]


@functools.cache
def file_of(target, name):
    """Return the path of a library that comes with a target's compiler."""
    return Path(run([find(_COMPILERS.get(target, "gcc")), f"-print-file-name={name}"]).strip()).resolve()


def run(command):
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        raise BuildError(f"{shlex.join(map(str, command))}\n{done.stderr}")
    return done.stdout


def cached(cache, command, text, suffix, output_suffix):
    """Return the file that `command` makes of a source text. "IN" and "OUT" in it stand for the two files."""
    key = hashlib.sha256(repr((command, text)).encode()).hexdigest()[:20]
    output = cache / f"{key}{output_suffix}"
    if not output.exists():
        source, partial = cache / f"{key}{suffix}", cache / f"{key}.partial"
        cache.mkdir(parents=True, exist_ok=True)
        source.write_text(text)
        run([{"IN": source, "OUT": partial}.get(word, word) for word in command])
        partial.rename(output)
    return output
