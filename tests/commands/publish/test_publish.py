import base64
import io
import json
import os
import pty
import random
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trustme

import truewheel
from support import wheels
from support.elf import value_in
from support.indexes import TOKEN, devpi, mock_index, pypiserver
from support.rigs import read_until_closed, run
from support.workshop import cli
from truewheel.commands.publish import repository
from truewheel.util import network

METADATA = """Summary: Démo
Keywords: one,two
Author-email: A <a@example.org>
License-Expression: MIT
License-File: LICENSE
Classifier: Topic :: Utilities
Classifier: Typing :: Typed
Project-URL: Home, https://example.org
Requires-Python: >=3.10
Requires-Dist: other; extra == "x"
Provides-Extra: x
Platform: any
Description-Content-Type: text/markdown

# Demo

Text.
"""


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def pure(code="", tag="py3-none-any", folder="dist", **options):
    license_file = {"demo-1.0.dist-info/licenses/LICENSE": ""} if options.get("metadata") == METADATA else {}
    return wheels.pack(folder, {"pkg/__init__.py": code, **license_file}, tag, **options)


def publish(index, *options, status=0):
    outcome = cli("publish", "dist", "--repository-url", f"{index.url}/legacy/", "-p", TOKEN, "-v", *options)
    assert outcome.status == status, outcome
    assert TOKEN not in outcome.out + outcome.err and basic("__token__", TOKEN) not in outcome.err
    return outcome.out + outcome.err


def last_upload(index):
    return [(path, header) for method, path, header in index.requests if method == "POST"][-1]


def test_no_test_can_reach_another_host(dead_end):
    with pytest.raises(AssertionError, match="leave this machine"):
        socket.getaddrinfo(None, 443)
    assert (
        run(sys.executable, "-c", "import urllib.request as u; print(u.getproxies()['https'])").stdout.strip()
        == dead_end
    )


def test_the_form_is_twines_and_the_sdist_goes_last(mock):
    pure(metadata=METADATA, tag="py2.py3-none-any")
    Path("demo-1.0").mkdir()
    Path("demo-1.0/PKG-INFO").write_text(f"Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n{METADATA}")
    for name in ("LICENSE", "pyproject.toml"):
        Path("demo-1.0", name).touch()
    run("tar", "czf", "dist/demo-1.0.tar.gz", "demo-1.0")
    run(
        "twine",
        "upload",
        "--repository-url",
        f"{mock.url}/legacy/",
        "-u",
        "__token__",
        "-p",
        TOKEN,
        "-c",
        "hi",
        *Path("dist").iterdir(),
    )
    theirs, mock.forms, mock.files = mock.forms, [], {}
    publish(mock, "-c", "hi")
    assert mock.forms == theirs
    assert list(mock.files) == ["demo-1.0-py2.py3-none-any.whl", "demo-1.0.tar.gz"]


@pytest.mark.parametrize("status", [400, 403, 409])
def test_hashes_and_not_the_servers_wording_decide_what_is_skipped(mock, status):
    wheel = pure()
    mock.answers = [(status, {}, True)]  # As if somebody else had been quicker with the same file.
    publish(mock)
    assert "already there" in publish(mock) and len(mock.forms) == 1
    pure("changed"), pure(tag="py2-none-any")
    assert f"{wheel}: is at {mock.url}/legacy/ already, with other contents" in publish(mock, status=1)
    assert len(mock.forms) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"metadata": "Classifier: Nonsense\n"},
        {"version": "1.0+local"},
        {"metadata": "Requires-Dist: x @ https://example.org/x.zip\n"},
        {"tag": "py3-none-linux_x86_64"},
        {"metadata": "\n`open\n"},
    ],
)
def test_one_bad_file_stops_the_batch_for_pypi(as_pypi, options):
    pure(**options), pure(**{**options, "tag": "py2-none-any"})
    assert (cli("publish", "dist").status, as_pypi.requests) == (1, [])
    with mock_index() as private:
        publish(private, status=int("`open" in str(options)))


def test_a_stored_file_behind_an_error_counts(mock):
    pure()
    mock.answers = [(500, {}, True), (400, {}, False)]
    assert "uploaded" in publish(mock)


def test_a_redirect_is_no_upload(mock):
    pure()
    mock.answers = [(301, {"Location": "/elsewhere/"}, False)]
    assert f"redirects to {mock.url}/elsewhere/" in publish(mock, status=1)
    assert "/elsewhere/" not in [path for _, path, _ in mock.requests]


@pytest.mark.parametrize(("text", "line"), [(f"password = {TOKEN}\n", 1), (f"[pypi]\n\n{TOKEN}\n", 3)])
def test_a_broken_pypirc_is_a_clear_error(text, line):
    Path(".pypirc").write_text(text)
    outcome = cli("publish", pure(), "-v")
    assert outcome.status == 2 and f".pypirc: line {line} " in outcome.err and TOKEN not in outcome.err


def test_retries_back_off_and_honour_retry_after(mock, waits):
    pure()
    mock.answers = [(502, {}, False), (503, {}, False), (429, {"Retry-After": 30}, False)]
    publish(mock)
    assert waits == [1, 2, 30]
    mock.files, mock.answers = {}, [(500, {}, False)] * 9
    assert "500" in publish(mock, status=1) and len(mock.answers) == 4


def test_a_dry_run_sends_nothing(mock):
    pure()
    assert "would upload" in publish(mock, "--dry-run") and not mock.forms


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_pypirc_as_people_write_it_and_what_overrides_it(mock, monkeypatch, encoding):
    text = f"; mine\r\n[server-login]\r\nusername: al\r\n\r\n[ours]\r\n  repository = {mock.url}/legacy/ \r\n  Password = 100%é#\r\n"
    Path(".pypirc").write_bytes(text.encode(encoding))
    expected = [
        ([], {}, basic("al", "100%é#")),
        ([], {"TWINE_PASSWORD": "env"}, basic("al", "env")),
        (["-u", "u", "-p", "p"], {}, basic("u", "p")),
    ]
    for options, variables, header in expected:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        mock.files = {}
        assert cli("publish", pure(), "-r", "ours", *options).status == 0
        assert last_upload(mock) == ("/legacy/", header)
    assert "Did you mean 'ours'?" in cli("publish", "dist", "-r", "our").err


def test_keyring(mock, tmp_path):
    Path("ring.py").write_text(
        "import keyring.backend\nclass Ring(keyring.backend.KeyringBackend):\n priority = 1\n"
        " def get_password(self, service, user): return service[-8:] + user\n def set_password(self, *a): pass\n"
    )
    command = ("-m", "truewheel", "publish", pure(), "--repository-url", f"{mock.url}/legacy/", "-u", "al")
    run(sys.executable, *command, env={"PYTHON_KEYRING_BACKEND": "ring.Ring"})
    assert mock.requests[-1][2] == basic("al", "/legacy/al")


def test_a_prompt_on_a_terminal_does_not_echo(mock):
    command = [sys.executable, "-m", "truewheel", "publish", str(pure()), "--repository-url", mock.url, "-u", "al"]
    reader, terminal = pty.openpty()
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True) as process:
        seen = b""
        while b"Password:" not in seen:
            seen += os.read(reader, 1000)
        os.write(reader, b"typed\n")
    assert (process.returncode, mock.requests[-1][2]) == (0, basic("al", "typed"))
    os.close(terminal)
    assert b"typed" not in read_until_closed(reader)


def test_credentials_stay_with_their_host(mock, monkeypatch):
    pure()
    with mock_index() as other:
        other.files = mock.files
        monkeypatch.setenv("no_proxy", ""), monkeypatch.setenv("NO_PROXY", "")  # Loopback never goes by a proxy.
        publish(mock, "--index-url", f"{other.url}/simple/")
    assert {header for _, _, header in other.requests} == {None}
    outcome = cli("publish", "dist", "--repository-url", f"http://al:{TOKEN}@index.invalid/", "--dry-run")
    assert outcome.status == 2 and "--allow-http" in outcome.err and TOKEN not in outcome.err


def test_pypis_token_goes_nowhere_else(as_pypi):
    token = "pypi-" + base64.urlsafe_b64encode(b"\2\1\x09127.0.0.1 and the rest").decode()
    with mock_index() as other:
        outcome = cli("publish", pure(), "--repository-url", other.url, "-p", token)
    assert (outcome.status, other.requests) == (2, [])
    assert cli("publish", "dist", "-p", token).status == 0


def test_certificates(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path("client.pem")
    pure()
    with mock_index(context) as index:
        assert "--cert" in publish(index, "--client-cert", "client.pem", status=1)
        assert "--cert" in publish(index, "--dry-run", status=1)
        assert "--client-cert" in publish(index, "--cert", "ca.pem", status=1)
        publish(index, "--cert", "ca.pem", "--client-cert", "client.pem")


def test_a_rehearsal_keeps_its_own_authority(index):
    contexts = []
    for name in ("real", "stage"):
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(f"{name}.pem")
        contexts.append(context)
    wheel = pure()
    with mock_index(contexts[0]) as real, mock_index(contexts[1]) as stage:
        Path(".pypirc").write_text(f"[stage]\nrepository = {stage.url}\nca_cert = stage.pem\n")
        publish(real, "--cert", "real.pem", "--rehearse", "stage")
    assert list(real.files) == list(stage.files) == [wheel.name]


def test_trusted_publishing_sends_attestations(as_pypi, monkeypatch):
    monkeypatch.delenv("TWINE_PASSWORD")
    wheel = pure()
    assert "needs an API token" in cli("publish", "dist").err
    Path(f"{wheel}.publish.attestation").write_text('{"version": 1}')
    claims = base64.urlsafe_b64encode(b'{"aud": "mock"}').decode().rstrip("=")
    identity = f"e30.{claims}.c2ln"
    as_pypi.documents = {
        "/_/oidc/audience": {"audience": "mock"},
        "/identity": {"value": identity},
        "/_/oidc/mint-token": {"token": TOKEN},
    }
    variables = {
        "GITHUB_ACTIONS": "true",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "x",
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{as_pypi.url}/identity",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    outcome = cli("publish", "dist/*")
    assert outcome.status == 0, outcome.err
    assert (as_pypi.forms[0], last_upload(as_pypi)[1]) == ({"token": identity}, basic("__token__", TOKEN))
    assert json.loads(dict(as_pypi.forms[1])["attestations"]) == [{"version": 1}]
    as_pypi.documents["/_/oidc/mint-token"] = {"errors": [{"code": "invalid-publisher", "description": "no match"}]}
    assert "invalid-publisher: no match" in cli("publish", "dist").err


def test_a_failed_rehearsal_keeps_the_real_target_untouched(mock, index):
    pure("raise RuntimeError('broken')")
    with mock_index() as rehearsal:
        assert "broken" in publish(mock, "--rehearse", f"{rehearsal.url}/legacy/", status=1)
    assert not mock.forms and {header for _, _, header in rehearsal.requests} == {None}


@pytest.mark.parametrize("first", ["pypiserver", "devpi"])
def test_real_indexes(elf, simple, index, tmp_path, first):
    Path("dist").mkdir()
    elf.repair(simple).rename(Path("dist", elf.repair(simple).name))
    pure(tag="py3-none-win_amd64")
    with pypiserver(tmp_path / "packages") as plain, devpi(tmp_path / "devpi") as staged:
        Path(".pypirc").write_text(
            f"[pypiserver]\nrepository = {plain}\n[devpi]\nrepository = {staged}\nusername = alice\npassword = s3cret\n"
        )
        real, listing = ("devpi", f"{staged}+simple/") if first == "pypiserver" else ("pypiserver", f"{plain}/simple/")
        result = truewheel.publish("dist", repository=real, rehearse=first)
        assert [rehearsal.ok for rehearsal in result.rehearsed] == [True, False]
        run(
            sys.executable,
            "-m",
            "pip",
            "--isolated",
            "install",
            "--no-cache-dir",
            "-i",
            listing,
            "--target",
            "site",
            "demo",
        )
        assert value_in("site") == 42
        assert {file.status for file in truewheel.publish("dist", repository=real).files} == {"skipped"}
        pure("changed", tag="py3-none-win_amd64")
        assert all("other contents" in cli("publish", "dist", "-r", name).err for name in (first, real))


@pytest.mark.parametrize("server", ["pypiserver", "devpi"])
def test_killed_in_mid_batch_and_run_again(tmp_path, server):
    for minor in range(8):
        wheels.pack("dist", {"pkg/data": random.Random(minor).randbytes(300_000)}, f"py3{minor}-none-any")
    with (pypiserver if server == "pypiserver" else devpi)(tmp_path / "server") as url:
        # Dies with the fourth file's request begun.
        code = """import os, sys, truewheel
sys.addaudithook(lambda event, args: event == "http.client.send" and b"1.0-py33-" in args[1] and os.kill(os.getpid(), 9))
truewheel.publish("dist", repository_url=sys.argv[1], username="alice", password="s3cret")"""
        assert run(sys.executable, "-c", code, url, check=False).returncode == -9
        for expected in (["skipped"] * 3 + ["uploaded"] * 5, ["skipped"] * 8):
            result = truewheel.publish("dist", repository_url=url, username="alice", password="s3cret")
            assert [file.status for file in result.files] == expected


def test_the_file_list_may_have_credentials_of_its_own(mock):
    pure()
    with mock_index() as other:
        other.files = mock.files
        assert "reader" not in publish(mock, "--index-url", other.url.replace("//", "//reader:p%40ss@"))
    assert {header for _, _, header in other.requests} == {basic("reader", "p@ss")}


def test_quotes_and_comments_in_pypirc(mock):
    Path(".pypirc").write_text(
        f'[ours]\nrepository = "{mock.url}"  # new\nusername = \'al\'\npassword = "{TOKEN}" ; old\n'
    )
    assert cli("publish", pure(), "-r", "ours").status == 0
    assert last_upload(mock) == ("/", basic("al", TOKEN))


def test_the_real_pypi_and_testpypi_are_known_as_such_without_a_request():
    found = [repository.find_repository(repository.Access(name)) for name in ("pypi", "testpypi")]
    assert [(one.username, one.url.endswith("/legacy/")) for one in found] == [("__token__", True)] * 2
    assert [one.index_url for one in found] == [f"https://{one.pypi_host}/simple/" for one in found]
    assert found[1].pypi_host == f"test.{found[0].pypi_host}"
    assert repository.find_repository(repository.Access("https://pypi.example.org/")).pypi_host is None


class TestTheFileList:
    @pytest.mark.parametrize("options", [[], ["--dry-run"]])
    @pytest.mark.parametrize(("status", "reads"), [(401, 1), (403, 1), (500, 5), (429, 5)])
    def test_one_that_cannot_be_read_stops_the_run(self, mock, status, reads, options):
        mock.files = {pure().name: b"published"}
        mock.list_answers = [(status, {})] * 9
        assert f"/simple/demo/: answered {status}" in publish(mock, *options, status=1)
        assert [method for method, _, _ in mock.requests] == ["GET"] * reads

    @pytest.mark.parametrize(
        ("kind", "page"),
        [("application/vnd.pypi.simple.v1+json", b'{"files": ['), ("text/html", b"<input type=password>")],
    )
    def test_a_broken_page_or_a_login_page_is_not_an_empty_one(self, mock, kind, page):
        pure()
        mock.list_answers = [(200, {"Content-Type": kind}, page)]
        assert "/simple/demo/: is " in publish(mock, status=1) and not mock.forms

    def test_a_403_for_the_address_that_only_devpi_has_means_no_list(self, mock):
        wheel = pure()
        mock.list_answers = [(404, {}), (404, {}), (403, {})] * 3
        said = publish(mock, "--repository-url", f"{mock.url}/")
        assert "an upload cannot be confirmed" in said and list(mock.files) == [wheel.name]
        assert ("GET", "/+simple/demo/") in [request[:2] for request in mock.requests]

    def test_a_403_for_an_address_that_was_given_stops_the_run(self, mock):
        pure()
        mock.list_answers = [(403, {})] * 3
        assert "answered 403" in publish(mock, "--index-url", f"{mock.url}/+simple/", status=1) and not mock.forms

    @pytest.mark.parametrize("is_same", [True, False])
    def test_a_file_with_only_a_shake_digest_is_compared_by_its_bytes(self, mock, is_same):
        wheel = pure()
        mock.files = {wheel.name: wheel.read_bytes() if is_same else b"other"}
        page = f'<a href="/files/{wheel.name}#shake_128=00">{wheel.name}</a>'
        mock.list_answers = [(200, {}, page.encode())]
        assert ("already there" if is_same else "other contents") in publish(mock, status=int(not is_same))

    def test_a_variant_label_is_not_taken_for_a_tag(self, mock):
        wheel = pure()
        wheel.rename(wheel.with_stem(f"{wheel.stem}-null"))
        publish(mock)
        assert ("pyversion", b"py3") in mock.forms[0]

    def test_reads_are_retried(self, mock, waits):
        mock.files = {pure().name: b"published"}
        mock.list_answers = [(503, {}), (429, {"Retry-After": 7})]
        assert "other contents" in publish(mock, status=1)
        assert (waits, mock.forms) == ([1, 7], [])

    @pytest.mark.parametrize("options", [[], ["--dry-run"]])
    def test_having_none_is_a_warning(self, mock, waits, options):
        pure()
        mock.has_list = False
        assert f"warning: {mock.url}/legacy/: shows no file list" in publish(mock, *options)
        assert not waits

    def test_it_can_be_done_without(self, mock):
        pure()
        assert "shows no file list" in publish(mock, "--index-url", "none")
        assert [method for method, _, _ in mock.requests] == ["POST"]

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("answers", [[], [(404, {})]])
    def test_an_empty_page_or_a_new_project_is_no_warning(self, mock, answers):
        pure()
        mock.list_answers = answers
        assert "warning" not in publish(mock, "--dry-run").lower()

    @pytest.mark.parametrize("status", [200, 202])
    def test_it_must_confirm_an_upload(self, mock, waits, status):
        pure()
        mock.answers = [(status, {}, False), (status, {}, True)]
        assert "its file list does not show it" in publish(mock, status=1) and sum(waits) == 60
        assert "uploaded" in publish(mock)

    def test_it_may_lag(self, mock, waits):
        pure()
        mock.list_answers = [(200, {})] * 3
        assert "warning" not in publish(mock) and waits == [5, 5]

    def test_pypis_may_lag_for_longer(self, as_pypi):
        pure()
        as_pypi.list_answers = [(200, {})] * 20
        assert "warning: dist/demo-1.0-py3-none-any.whl: was accepted" in publish(as_pypi)

    def test_a_login_page_is_no_upload_even_without_one(self, mock):
        pure()
        mock.has_list, mock.answers, mock.answer_text = False, [(200, {}, False)], '<input name=p type="password">'
        assert "login page" in publish(mock, status=1)

    def test_what_devpi_inherits_is_not_published(self, tmp_path):
        pure()
        with devpi(tmp_path / "devpi") as base:
            results = [
                truewheel.publish("dist", repository_url=url, username="alice", password="s3cret")
                for url in (base, *[base.replace("/dev/", "/child/")] * 2)
            ]
        assert [result.files[0].status for result in results] == ["uploaded", "uploaded", "skipped"]
        assert not any(result.findings for result in results)

    @pytest.mark.parametrize(
        ("kind", "page"),
        [
            ("text/html", '<base href="/f/"><a href="a%2Bb.whl?x=1&amp;y#sha256=AB">\n<b>a+b</b>.whl </a> 1 kB'),
            (
                "application/vnd.pypi.simple.v1+json",
                '{"meta": {"api-version": "1.0"}, "name": "demo", "files": '
                '[{"filename": "a+b.whl", "url": "../../f/a%2Bb.whl?x=1&y", "hashes": {"sha256": "AB"}}]}',
            ),
        ],
    )
    def test_both_formats(self, mock, kind, page):
        mock.list_answers = [(200, {"Content-Type": kind}, page.encode())]
        with network.new_session() as session:
            files = network.list_files(session, f"{mock.url}/simple", "Demo")
        assert [file[:3] for file in files] == [("a+b.whl", f"{mock.url}/f/a%2Bb.whl?x=1&y", {"sha256": "AB"})]

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize(
        ("page", "expected"),
        [
            ('<a href="/get?id=3">a.whl</a>', [("a.whl", "/get?id=3", {})]),
            ('<a name="top">Files</a><a href="../">Up</a>', [("Up", "/simple/", {})]),
            ('<a href="a.whl#top">a.whl</a>', [("a.whl", "/simple/demo/a.whl", {})]),
            ('<a href="/a.whl#sha256=AB&amp;md5=CD">a.whl</a>', [("a.whl", "/a.whl", {"sha256": "AB", "md5": "CD"})]),
            (
                '<meta name="pypi:repository-version" content="1.99"><a href="/a.whl">a.whl</a>',
                [("a.whl", "/a.whl", {})],
            ),
        ],
    )
    def test_odd_html_pages(self, mock, page, expected):
        mock.list_answers = [(200, {"Content-Type": "text/html"}, page.encode())]
        with network.new_session() as session:
            files = network.list_files(session, f"{mock.url}/simple", "demo")
        assert [file[:3] for file in files] == [(name, mock.url + path, digests) for name, path, digests in expected]


@pytest.mark.parametrize(
    "text",
    [
        "[ours]\nrepository = {url}\n  username = al\n\tpassword = {token}\n  colour = red\n",
        "[distutils]\nindex-servers =\n  ours\n  [ours]\n   username: al\n    password: {token}\n     repository: {url}\n",
        "[ours]\nrepository =\n  {url}\nusername = al\npassword =\n  {token}\n",
    ],
)
def test_indentation_in_pypirc(mock, text):
    Path(".pypirc").write_text(text.format(url=f"{mock.url}/legacy/", token=TOKEN))
    outcome = cli("publish", pure(), "-r", "ours")
    assert last_upload(mock) == ("/legacy/", basic("al", TOKEN)) and TOKEN not in outcome.out + outcome.err


@pytest.mark.parametrize("gap", ["\n  ", " password = "])
def test_a_stray_token_in_pypirc_is_no_part_of_the_address(mock, gap):
    Path(".pypirc").write_text(f"[ours]\nrepository = {mock.url}/{gap}{TOKEN}\n")
    outcome = cli("publish", pure(), "-r", "ours")
    assert (outcome.status, mock.requests) == (2, []) and TOKEN not in outcome.err


@pytest.mark.parametrize(
    "options",
    [
        *([flag, ""] for flag in ("--rehearse", "--repository-url", "--repository", "--index-url", "--config-file")),
        *([flag, "pytest"] for flag in ("--test", "--test-requires")),
        *(["--index-url", url] for url in ("http://[", "simple", "http://127.0.0.1:port/", "http://a..b/")),
    ],
)
def test_a_wrong_call_sends_nothing(as_pypi, options):
    outcome = cli("publish", pure(), *options)
    assert (outcome.status, as_pypi.requests) == (2, []) and f"error: {options[0]}: " in outcome.err


@pytest.mark.parametrize("options", [{"trusted_publishing": True}, {"project": "nonesuch"}])
def test_a_wrong_keyword_sends_nothing(as_pypi, options):
    with pytest.raises(truewheel.UsageError):
        truewheel.publish(pure(), **options)
    assert not as_pypi.requests


def test_a_configured_test_needs_no_rehearsal(mock):
    pure()
    Path("pyproject.toml").write_text('[tool.truewheel]\ntest = "false"\n')
    publish(mock)


def test_a_token_in_the_query_is_sent_and_never_shown(mock):
    pure()
    mock.answers = [(400, {}, False)]
    for status in (1, 0):
        outcome = cli("publish", "dist", "--repository-url", f"{mock.url}/legacy/?token=hush", "-v")
        assert outcome.status == status and "hush" not in outcome.out + outcome.err
    assert set(mock.targets) == {"/legacy/?token=hush", "/simple/demo/?token=hush"}


def test_a_stalled_body_outlasts_the_time_to_connect(mock, monkeypatch, waits):
    wheels.pack("dist", {"pkg/data": random.Random(0).randbytes(16 << 20)}, "py3-none-any", method=0)
    monkeypatch.setattr(network, "TIMEOUT", (0.1, 300))
    mock.before_body = lambda: time.sleep(0.5)
    publish(mock)
    assert not waits


@pytest.mark.parametrize("options", [["-u", "al", "-p", ""], ["-u", "al"]])
def test_a_user_name_without_a_password(mock, options):
    assert cli("publish", pure(), "--repository-url", mock.url, *options).status == 0
    assert last_upload(mock)[1] == basic("al", "")


def test_a_password_that_is_not_utf_8_goes_as_it_is(mock, monkeypatch):
    monkeypatch.setenv("TWINE_PASSWORD", os.fsdecode(b"caf\xe9"))
    assert cli("publish", pure(), "--repository-url", mock.url, "-u", "al").status == 0
    assert base64.b64decode(last_upload(mock)[1].split()[1]) == b"al:caf\xe9"


def test_end_of_input_at_the_prompt(mock, monkeypatch):
    monkeypatch.setattr(sys, "stdin", type("Terminal", (io.StringIO,), {"isatty": lambda self: True})())
    outcome = cli("publish", pure(), "--repository-url", mock.url)
    assert (outcome.status, mock.requests) == (2, []) and "at the prompt" in outcome.err


def test_an_upload_through_a_proxy(mock, monkeypatch):
    """The mock is the proxy. The index's name is never resolved."""
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, mock.url)
    wheel = pure()
    outcome = cli("publish", wheel, "--repository-url", "http://index.invalid/legacy/", "--allow-http", "-p", TOKEN)
    assert outcome.status == 0 and mock.files == {wheel.name: wheel.read_bytes()}
    assert last_upload(mock) == ("http://index.invalid/legacy/", basic("__token__", TOKEN))


def test_an_attestation_that_is_named_is_sent_or_spoken_of(mock):
    attestation = Path(f"{pure().name}.publish.attestation")
    attestation.write_text('{"version": 1}')
    command = ("publish", "--repository-url", mock.url, "dist")
    assert f"warning: {attestation}: is not sent" in cli(*command, attestation).err
    mock.files = {}
    assert cli(*command, attestation, "--attestations").err == ""
    assert [dict(form).get("attestations") for form in mock.forms] == [None, b'[{"version": 1}]']
    assert "belongs to none" in cli(*command, "other-1.0.tar.gz.publish.attestation").err


def test_an_obsolete_sdist_in_a_folder_is_not_passed_over(mock):
    pure()
    Path("dist/notes.zip").touch()
    publish(mock, "--dry-run")
    Path("dist/demo-1.0.zip").touch()
    assert "demo-1.0.zip" in publish(mock, status=1) and not mock.forms


def test_only_twines_dialect_takes_several_releases_unasked(mock):
    files = [pure(), pure(version="2.0"), pure(name="other")]
    publish(mock, status=1)
    publish(mock, "--several-releases", "--dry-run")
    assert cli("twine", "check", "dist/*").status == 0
    assert cli("twine", "upload", "--repository-url", mock.url, "dist/*").status == 0
    assert set(mock.files) == {file.name for file in files}
    pure(tag="py2-none-any", metadata="Requires-Dist: extra\n")
    assert "differs from" in cli("twine", "upload", "--repository-url", mock.url, "dist/*").err
