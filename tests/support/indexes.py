"""Package indexes on loopback: the real pypiserver and devpi, and a mock that records and misbehaves."""

import base64
import contextlib
import email
import functools
import hashlib
import json
import socket
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support.rigs import rig, run, tool

TOKEN = "pypi-DummyTokenForTests"


@contextlib.contextmanager
def _serving(handler, context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http{'s' * bool(context)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def serve_folder(folder):
    return _serving(functools.partial(SimpleHTTPRequestHandler, directory=folder))


class MockIndex:
    """`answers` are (status, headers, whether to store the file) for the next uploads. After them it behaves."""

    def __init__(self):
        self.url = None
        self.files, self.forms, self.requests, self.answers = {}, [], [], []
        self.list_answers = []  # (status, headers, and maybe a body) for the next reads of a page.
        self.has_list = True
        self.answer_text = None
        self.before_body = lambda: None
        self.targets = []  # Each request's target as it was sent: with its query, or whole if we are the proxy.
        self.documents = {}  # Fixed JSON answers, by path.


class _QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "text/html", **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


@contextlib.contextmanager
def mock_index(context=None):
    index = MockIndex()

    class Handler(_QuietHandler):
        def do_GET(self):
            path = urlsplit(self.path).path
            index.targets.append(self.path)
            index.requests.append((self.command, path, self.headers.get("Authorization")))
            if path in index.documents:
                self.reply(200, json.dumps(index.documents[path]).encode())
            elif path.startswith("/files/"):
                self.reply(200, index.files[path.removeprefix("/files/")])
            elif index.list_answers:
                status, headers, *body = index.list_answers.pop(0)
                self.reply(status, *body, headers=headers)
            elif not index.has_list:
                self.reply(404)
            else:
                links = (
                    f'<a href="/files/{name}#sha256={hashlib.sha256(data).hexdigest()}">{name}</a>'
                    for name, data in index.files.items()
                )
                self.reply(200, "\n".join(links).encode())

        def do_POST(self):
            index.targets.append(self.path)
            index.before_body()
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if len(body) < int(self.headers["Content-Length"]):
                return None
            if self.path in index.documents:
                index.forms.append(json.loads(body))
                return self.do_GET()
            index.requests.append(("POST", self.path, self.headers.get("Authorization")))
            message = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            parts = [(part.get_param("name", header="content-disposition"), part) for part in message.get_payload()]
            index.forms.append(sorted((name, part.get_payload(decode=True)) for name, part in parts))
            status, headers, stores = index.answers.pop(0) if index.answers else (200, {}, True)
            if stores:
                content = dict(parts)["content"]
                index.files[content.get_filename()] = content.get_payload(decode=True)
            text = index.answer_text or f"<p>You sent {self.headers.get('Authorization')} to {self.path}</p>"
            return self.reply(status, text.encode(), headers)

    with _serving(Handler, context) as index.url:
        yield index


@contextlib.contextmanager
def _server(*command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [command[0], *(str(word).replace("{port}", str(port)) for word in command[1:])]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(3600):  # devpi takes over half a minute to start on a busy machine.
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def pypiserver(folder, *options):
    folder.mkdir(exist_ok=True)
    return _server(
        tool("pypi-server"),
        "run",
        "-i",
        "127.0.0.1",
        "-p",
        "{port}",
        "-a",
        ".",
        "-P",
        ".",
        "--disable-fallback",
        *options,
        folder,
    )


@contextlib.contextmanager
def devpi(folder):
    """Yields the address of alice/dev, the base of alice/child. "alice" may upload with the password "s3cret"."""
    run(rig("devpi") / "bin/devpi-init", "--serverdir", folder, "--no-root-pypi", "--root-passwd", "admin")
    with _server(
        rig("devpi") / "bin/devpi-server",
        "--serverdir",
        folder,
        "--host",
        "127.0.0.1",
        "--port",
        "{port}",
        "--offline-mode",
    ) as url:
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json",
            "Authorization": "Basic " + base64.b64encode(b"root:admin").decode(),
        }
        for path, body in (
            ("alice", {"password": "s3cret"}),
            ("alice/dev", {"bases": [], "volatile": False, "acl_upload": ["alice"]}),
            ("alice/child", {"bases": ["alice/dev"], "volatile": False, "acl_upload": ["alice"]}),
        ):
            request = urllib.request.Request(f"{url}/{path}", json.dumps(body).encode(), headers, method="PUT")
            urllib.request.urlopen(request).close()
        yield f"{url}/alice/dev/"
