"""One file's upload form, streamed so that its size does not matter."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from truewheel.commands.check.subject import Distribution
from truewheel.errors import problem
from truewheel.util.files import read_chunks
from truewheel.wheel.wheelfile import parse_name

_CHUNK = 1 << 20
# The form's names for the fields that packaging names otherwise.
_FORM_NAMES = {
    "license_files": "license_file",
    "platforms": "platform",
    "supported_platforms": "supported_platform",
    "import_names": "import_name",
    "import_namespaces": "import_namespace",
}


@dataclass(frozen=True)
class Upload:
    """A checked wheel or sdist, with its digests and attestations."""

    distribution: Distribution
    digests: dict[str, str]  # By the names that indexes use.
    attestations: tuple[object, ...]

    @property
    def path(self) -> Path:
        """The file to upload."""
        return self.distribution.path


def fields(upload: Upload, comment: str | None, is_attested: bool) -> list[tuple[str, str]]:
    """Return the upload form's fields as (name, value) pairs, apart from the file itself."""
    dist = upload.distribution
    rows = [(":action", "file_upload"), ("protocol_version", "1")]
    for key, value in dist.metadata.items():
        if isinstance(value, dict):
            values = [f"{label}, {url}" for label, url in value.items()]
        elif isinstance(value, list):
            values = [", ".join(value)] if key == "keywords" else value
        else:
            values = [str(value)]
        rows += [(_FORM_NAMES.get(key, key), item) for item in values]
    rows.append(("filetype", "sdist" if dist.is_sdist else "bdist_wheel"))
    rows.append(("pyversion", "source" if dist.is_sdist else ".".join(parse_name(dist.path).pythons)))
    rows += [(f"{name}_digest", digest) for name, digest in upload.digests.items()]
    if comment:
        rows.append(("comment", comment))
    if is_attested and upload.attestations:
        rows.append(("attestations", json.dumps(upload.attestations)))
    return rows


class Body:
    """A multipart body of known length, which indexes insist on."""

    def __init__(self, upload: Upload, rows: list[tuple[str, str]], advance: Callable[[int], None]) -> None:
        self._upload = upload
        self._advance = advance
        boundary = os.urandom(16).hex()
        self.content_type = f"multipart/form-data; boundary={boundary}"
        start = f"--{boundary}\r\nContent-Disposition: form-data; name="
        name = upload.path.name.translate({ord(c): f"%{ord(c):02X}" for c in '"\r\n'})
        head = "".join(f'{start}"{key}"\r\n\r\n{value}\r\n' for key, value in rows)
        head += f'{start}"content"; filename="{name}"\r\nContent-Type: application/octet-stream\r\n\r\n'
        self._head, self._tail = head.encode(errors="replace"), f"\r\n--{boundary}--\r\n".encode()

    def __len__(self) -> int:
        return len(self._head) + self._upload.distribution.size + len(self._tail)

    def __iter__(self) -> Iterator[bytes]:
        yield self._head
        size, sent, digest = self._upload.distribution.size, 0, hashlib.sha256()
        for chunk in read_chunks(self._upload.path, _CHUNK):
            digest.update(chunk)
            sent += len(chunk)
            # Not every index checks the digest, so other bytes than were checked must never arrive whole.
            if sent >= size and digest.hexdigest() != self._upload.digests["sha256"]:
                break
            yield chunk + self._tail if sent == size else chunk
            self._advance(sent)
        if digest.hexdigest() != self._upload.digests["sha256"]:
            hint = "Publish again once the build is done."
            raise problem("io", self._upload.path, "changed after it was checked", hint)
