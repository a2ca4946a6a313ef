"""Asks `check` and `verify`, through the command line, and sums up the answer."""

from support.workshop import cli


def findings(path, *options, with_unlicensed=False):
    """{code: "severity file: message hint"}, after making sure that the exit status follows from them."""
    outcome = cli("check", path, "--json", *options)
    found = [finding for file in outcome.json["files"] for finding in file["findings"]]
    assert outcome.status == any(finding["severity"] == "error" for finding in found), outcome
    summary = {}
    # The test libraries have no owner, which is beside the point of all tests but one.
    found = [finding for finding in found if finding["code"] != "unlicensed" or with_unlicensed]
    for finding in found:
        assert finding["hint"] or finding["severity"] == "note"
        summary[finding["code"]] = summary.get(finding["code"], "") + "{severity} {file}: {message} {hint}\n".format(
            **finding
        )
    return summary


def assert_trips(path, code, *words, twin, options=(), severity="error"):
    """`path` trips that rule and no other, and its near `twin` trips none."""
    found = findings(path, *options)
    assert list(found) == [code], found
    assert found[code].startswith(severity) and all(word in found[code] for word in words), found
    assert findings(twin, *options) == {}


def verify(wheel, *options, status):
    outcome = cli("verify", wheel, *options)
    assert outcome.out.startswith(status) and outcome.status == (status != "verified"), outcome
    return outcome.out + outcome.err
