"""A scratch folder in which a test builds binaries, packs them, repairs the wheel and installs it."""

import contextlib
import io
import itertools
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from support import wheels
from support.rigs import run
from truewheel.cli.main import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.getvalue(), err.getvalue())


class Workshop:
    default_tag = None
    _numbers = itertools.count()  # Shared, since two workshops may use one folder.

    def __init__(self, root):
        self.root = Path(root)
        self.build = self.root / "build"
        self.libs = self.build / "lib"
        self.libs.mkdir(parents=True, exist_ok=True)
        self.last = None

    def fresh(self, kind):
        return self.root / f"{kind}{next(self._numbers)}"

    def source(self, text, suffix=".c"):
        path = self.build / f"source{next(self._numbers)}{suffix}"
        path.write_text(text)
        return path

    def output(self, name, folder=None):
        path = Path(folder or self.libs, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def pack(self, files, tag=None, **options):
        return wheels.pack(self.fresh("dist"), files, tag or self.default_tag, **options)

    def repair(self, wheel, *options, search=True):
        """The repaired wheel. What was printed is in `last`."""
        folder = self._repair(wheel, options, search)
        assert self.last.status == 0, self.last.err
        (output,) = folder.iterdir()
        return output

    def refusal(self, wheel, *options, search=True):
        """What a repair that must fail says, after checking that it fails cleanly."""
        before = wheel.read_bytes()
        folder = self._repair(wheel, options, search)
        assert (self.last.status, self.last.out) == (1, ""), self.last
        assert "hint:" in self.last.err
        assert not list(folder.glob("*"))
        assert wheel.read_bytes() == before
        return self.last.err

    def assert_reproducible(self, wheel):
        """The same bytes from separate processes with other hash seeds and threads, and from a second repair."""
        outputs = []
        for seed in range(3):
            out = self.fresh("out")
            command = ("-m", "truewheel", "repair", wheel, "-L", self.libs, "-w", out, "-j", 1 + 3 * seed)
            run(sys.executable, *command, env={"PYTHONHASHSEED": seed, "TZ": f"UTC-{seed}"})
            outputs += out.iterdir()
        outputs.append(self.repair(outputs[0], search=False))
        assert len({(path.name, path.read_bytes()) for path in outputs}) == 1

    def install(self, *wheel_files):
        """site-packages, with the build folders gone."""
        shutil.rmtree(self.build, ignore_errors=True)
        root = self.fresh("env")
        return [wheels.install(wheel, root) for wheel in wheel_files][-1]

    def _repair(self, wheel, options, search):
        folder = self.fresh("wheelhouse")
        self.last = cli("repair", wheel, "-w", folder, *(["-L", self.libs] if search else []), *options)
        return folder
