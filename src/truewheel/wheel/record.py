"""Reads and writes RECORD, the list of a wheel's files with their hashes.

RECORD: https://packaging.python.org/en/latest/specifications/recording-installed-packages/#the-record-file
The wheel format: https://packaging.python.org/en/latest/specifications/binary-distribution-format/
"""

import base64
import csv
import io
from collections.abc import Iterable
from typing import NamedTuple

from truewheel.errors import FormatError

ALGORITHMS = ("sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s")
SIGNATURE_FILES = ("RECORD.jws", "RECORD.p7s")


class Row(NamedTuple):
    """One line of RECORD. The hash and the size may be empty."""

    path: str
    hash: str
    size: str


def format_hash(algorithm: str, digest: bytes) -> str:
    """Format a digest as RECORD does: `algorithm=` and URL-safe base64 without padding."""
    return f"{algorithm}={base64.urlsafe_b64encode(digest).rstrip(b'=').decode()}"


def parse_record(text: str) -> dict[str, Row]:
    """Parse RECORD into its rows by path. Raises FormatError for a malformed line."""
    rows = {}
    reader = csv.reader(io.StringIO(text, newline=""))
    try:
        for fields in reader:
            if not "".join(fields).strip():
                continue
            if len(fields) != len(Row._fields):
                raise FormatError(f"line {reader.line_num} is not of the form `path,hash,size`")
            path, digest, size = fields
            path = path.replace("\\", "/")  # Old tools on Windows wrote these.
            rows[path] = Row(path, digest.strip().rstrip("="), size.strip())
    except csv.Error as error:
        raise FormatError(f"line {reader.line_num} is not CSV: {error}") from None
    return rows


def format_record(rows: Iterable[Row]) -> bytes:
    """Return the bytes of a RECORD with these rows."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
