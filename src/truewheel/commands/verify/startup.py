"""Examines what the wheel adds to the start of every Python, and the interpreters that its scripts name."""

import os
import re
from collections.abc import Iterator

from truewheel.commands.verify.installation import Installation
from truewheel.commands.verify.seal.contents import PROGRAM_FOLDERS
from truewheel.errors import Finding, new_finding
from truewheel.wheel import places

_ABSOLUTE_LINE = re.compile(rb"^(?:/|[A-Za-z]:[/\\]).*?(?=\s*$)", re.MULTILINE)
_SHEBANG = re.compile(rb"#![ \t]*(/\S+)")
_LONGEST_SHEBANG = 512
_LOG_LINES = 15
_SHEBANG_HINT = "Start a Python script with `#!python`, which installers replace, and others with `#!/usr/bin/env`."


def python_starts(installation: Installation) -> bool:
    """Run the wheel's .pth files, record what is wrong with them, and tell whether Python lives through them."""
    wheel = installation.wheel
    paths = [places.in_site_path(place) for place in map(wheel.place_of, wheel.archive.members)]
    files = [path for path in paths if path.endswith(".pth") and "/" not in path]
    if not files:
        return True
    for file in files:
        for line in _ABSOLUTE_LINE.findall((installation.site / file).read_bytes()):
            cause = f"adds {os.fsdecode(line)} to `sys.path`, which is a folder of the build machine"
            hint = "Ship those modules in the wheel. An editable wheel is not for publishing."
            installation.findings.append(new_finding("outside-file", file, cause, hint))
    probed = installation.probe([])
    installation.reports += probed.reports
    # Python prints the exception of a .pth file, and goes on.
    failure = probed.failure
    if not failure and any(re.search(rf"Error .*{re.escape(file)}", probed.process.output) for file in files):
        failure = f"prints an error:\n{probed.process.tail(_LOG_LINES)}"
    if failure:
        hint = "Mend the .pth file, which runs in every Python of an environment that has the wheel."
        installation.findings.append(new_finding("load-failure", ", ".join(files), f"starting Python {failure}", hint))
    return not probed.failure


def foreign_shebangs(installation: Installation) -> Iterator[Finding]:
    """Report the scripts whose interpreter users do not have, or that is not their environment's."""
    wheel, venv = installation.wheel, installation.clean_env.venv
    for member in wheel.archive.members:
        if not places.is_script(wheel.place_of(member)) or not installation.interpreter.machine.has_shell:
            continue
        script = installation.path_of(wheel.place_of(member))
        if not script.is_file():
            continue
        with script.open("rb") as file:
            shebang = _SHEBANG.match(file.read(_LONGEST_SHEBANG))
        program = os.fsdecode(shebang[1]) if shebang else ""
        if not program or program.startswith(str(venv)):
            continue
        folder, name = os.path.split(program)
        if folder not in PROGRAM_FOLDERS or re.fullmatch(r"python\d\.\d+", name):
            yield new_finding("outside-file", member, f"is run by {program}, which users will not have", _SHEBANG_HINT)
        elif name.startswith("python"):
            cause = f"is run by {program}, which does not see the packages of a virtual environment"
            yield new_finding("load-failure", member, cause, _SHEBANG_HINT, severity="warning")
