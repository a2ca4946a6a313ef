"""Builds a copy of the example SDK wrapper through the command line."""

from pathlib import Path

from support.rigs import REPOSITORY
from support.workshop import cli

EXAMPLE = REPOSITORY / "examples" / "facesdk"
VERSION_FUNCTION = 'const char *face_version(void) { return "%s"; }'


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def configure(project, old, new):
    file = project / "pyproject.toml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def build(project, *options):
    outcome = cli("build", project, "--no-isolation", "-o", "dist", *options)
    assert outcome.status == 0, outcome.err
    return sorted(Path("dist").iterdir())


def refusal(project, *options, status=1):
    outcome = cli("build", project, "--no-isolation", "-o", "dist", *options)
    assert (outcome.status, list(Path().glob("dist/*"))) == (status, []), outcome
    assert "hint:" in outcome.err
    return outcome.err
