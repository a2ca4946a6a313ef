"""The table of finding codes agrees with the source, the tests and the manual."""

import ast
import copy
import pickle
import re
import sys
from dataclasses import replace

from support.rigs import REPOSITORY, run
from truewheel import Finding
from truewheel.errors import hint_with_options
from truewheel.errors.codes import CODES, IGNORABLE
from truewheel.errors.hints import DATA, Hint, Option, respell

SOURCE = REPOSITORY / "src/truewheel"


def calls(*names):
    for path in sorted(SOURCE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) in names:
                yield path.relative_to(SOURCE).as_posix(), node


def test_only_the_table_gives_a_finding_its_severity():
    # The second only reads back what was stored.
    assert {file for file, _ in calls("Finding")} == {"errors/__init__.py", "commands/check/passes.py"}


def test_the_source_reports_exactly_the_codes_and_severities_in_the_table():
    reported = set()
    for file, call in calls("new_finding", "problem"):
        if file == "errors/__init__.py" and not isinstance(call.args[0], ast.Constant):
            continue
        name = call.args[0].value
        code = CODES[name]
        chosen = [
            node.value for keyword in call.keywords for node in ast.walk(keyword) if isinstance(node, ast.Constant)
        ]
        severities = {"error"} if call.func.id == "problem" else {"error", "warning", "note"}.intersection(chosen)
        assert severities <= {code.severity, *code.also}, (file, name)
        reported.add(name)
    assert reported == set(CODES)


def test_every_rule_of_check_is_tripped_by_a_test():
    files = [path for path in REPOSITORY.glob("tests/**/test_*.py") if path.parent.name != "released"]
    tests = "".join(path.read_text() for path in files)
    assert {code for code in IGNORABLE if f'"{code}"' not in tests} == set()


def test_the_manual_lists_the_table():
    run(sys.executable, REPOSITORY / "scripts/update-code-tables", "--check")
    documented = re.findall(r"^\| `([\w-]+)` \|", (REPOSITORY / "docs/checks.md").read_text(), re.MULTILINE)
    assert documented == list(CODES)


def test_a_hint_is_a_string_that_keeps_its_options_through_copies():
    hint = Hint(Hint("Use ", Option("--external", "lib*")), " or ", DATA, ", not --data.")
    assert hint == "Use `--external 'lib*'` or `--data GLOB`, not --data."
    finding = Finding("io", "error", "file", "message", hint)
    for twin in (pickle.loads(pickle.dumps(finding)), copy.deepcopy(finding), replace(finding, file="file")):
        assert twin == finding and type(twin.hint) is str
        assert (
            respell(hint_with_options(twin), lambda option: option.flag[2:].upper())
            == "Use EXTERNAL or DATA, not --data."
        )
    assert hint_with_options(replace(finding, hint="Another.")) == "Another."
