"""What `publish` says of a release, given the earlier ones on the index."""

import json
import random
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import truewheel
from support import wheels
from support.indexes import TOKEN, pypiserver
from support.workshop import cli

GLIBC, MUSL, WINDOWS = "manylinux_2_17_x86_64", "musllinux_1_2_x86_64", "win_amd64"


def pack(platform, python="cp312", folder="dist", version="2.0", filler=0, **options):
    files = {"pkg/__init__.py": "", "pkg/weights": random.Random(0).randbytes(filler)}
    return wheels.pack(folder, files, f"{python}-none-{platform}", version=version, **options)


def entry(version, platform, python="cp312", *, size=1000, days_old=100, **fields):
    time = datetime.now(timezone.utc) - timedelta(days=days_old)
    name = f"demo-{version}-{python}-none-{platform}.whl"
    described = {"filename": name, "url": name, "hashes": {}, "size": size}
    return {**described, "upload-time": f"{time:%Y-%m-%dT%H:%M:%S.%fZ}", **fields}


def list_once(index, *entries):
    page = json.dumps({"meta": {"api-version": "1.1"}, "files": entries}).encode()
    index.list_answers = [(200, {"Content-Type": "application/vnd.pypi.simple.v1+json"}, page)]


def findings(index, *entries):
    list_once(index, *entries)
    found = truewheel.publish("dist", dry_run=True).findings
    return {one.code: one for one in found if one.code in ("lost-users", "size-jump", "release-closed", "quota")}


def test_losses_are_named_and_the_release_still_goes_up(tmp_path):
    for python in ("cp311", "cp312"):
        for platform in (GLIBC, MUSL, WINDOWS):
            pack(platform, python, "index", "1.0")
        pack("manylinux_2_28_x86_64", python)
    pack(WINDOWS)
    with pypiserver(tmp_path / "index") as url:
        outcome = cli("publish", "dist", "--repository-url", url, "-p", TOKEN)
        assert outcome.status == 0 and len(list(Path("index").glob("demo-2.0-*"))) == 3
        for loss in ("Linux x86_64 (musl)", "CPython 3.11 (Windows amd64)", "needs glibc 2.28, up from glibc 2.17"):
            assert loss in outcome.err
        assert f"--index-url {url}/simple/" in outcome.err
        assert "14 days" not in outcome.err and "quota" not in outcome.err

        # What the index has of the release counts, so the last of several jobs has nothing to warn of.
        for platform, python in ((WINDOWS, "cp311"), (MUSL, "py3"), (GLIBC, "py3")):
            pack(platform, python, "rest")
        outcome = cli("publish", "rest", "--repository-url", url, "-p", TOKEN)
        assert outcome.status == 0 and "has no wheel for" not in outcome.err


@pytest.mark.parametrize(
    "other",
    [entry("3.0", MUSL), entry("1.5", MUSL, yanked=True), entry("1.5rc1", MUSL), entry("0.9", MUSL)],
    ids=["later", "yanked", "pre-release", "earlier"],
)
def test_the_last_release_is_the_one_that_users_had(as_pypi, other):
    pack(GLIBC)
    assert "lost-users" not in findings(as_pypi, entry("1.0", GLIBC), other)
    lost = findings(as_pypi, entry("1.0", WINDOWS), other)["lost-users"]
    assert "in 1.0:\nWindows amd64" in lost.message and "14 days" in lost.hint


def test_requires_python_counts_only_if_the_index_lists_it(as_pypi):
    pack("any", "py3", purelib=True, metadata="Requires-Python: >=3.11\n")
    assert "lost-users" not in findings(as_pypi, entry("1.0", "any", "py3"))
    listed = entry("1.0", "any", "py3", **{"requires-python": ">=3.10"})
    assert findings(as_pypi, listed)["lost-users"].message.splitlines()[1:] == ["CPython 3.10"]


@pytest.mark.parametrize(
    ("old", "new", "is_jump"), [(2_000_000, 3_100_000, True), (2_200_000, 3_250_000, False), (1000, 900_000, False)]
)
def test_a_jump_in_size(as_pypi, old, new, is_jump):
    pack(GLIBC, filler=new)
    assert ("size-jump" in findings(as_pypi, entry("1.0", GLIBC, size=old))) == is_jump


@pytest.mark.parametrize(("days_old", "is_closed"), [(13.9, False), (14.1, True)])
def test_a_release_closes_two_weeks_after_its_first_file(as_pypi, days_old, is_closed):
    pack(GLIBC)
    listed = (entry("1.0", GLIBC), entry("2.0", MUSL, days_old=1), entry("2.0", WINDOWS, days_old=days_old))
    assert ("release-closed" in findings(as_pypi, *listed)) == is_closed


def test_pypis_refusal_of_a_closed_release_gets_its_cause_and_cure(as_pypi):
    pack(GLIBC)
    list_once(as_pypi, entry("2.0", WINDOWS, days_old=20))
    as_pypi.answers = [(400, {}, False)]
    as_pypi.answer_text = "Uploading new files to releases older than 14 days is not allowed."
    outcome = cli("publish", "dist")
    assert outcome.status == 1 and "was first published on" in outcome.err
    assert ".post1" in outcome.err and "Publishing again" not in outcome.err


def test_the_quota(as_pypi):
    size = pack(GLIBC, filler=1_000_000).stat().st_size

    def quota(used):
        finding = findings(as_pypi, entry("1.0", GLIBC, size=used))["quota"]
        return finding.severity, finding.message

    severity, message = quota(10 * 2**30 - 4 * size - 1)
    assert severity == "note" and "room for 3 more" in message
    assert quota(10 * 2**30 - size + 1)[0] == "warning"
    severity, message = quota(20 * 2**30)
    assert severity == "note" and "has been raised" in message
    assert "quota" not in findings(as_pypi, entry("1.0", GLIBC, size=None))
