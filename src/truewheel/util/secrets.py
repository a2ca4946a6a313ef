"""Keeps credentials away from child processes, and out of what they print."""

import os
import re
from collections.abc import Callable, Mapping

# What lets its holder upload. The user's code and the build's tools have no business with it.
_FOR_UPLOADS = re.compile(
    r"TWINE_.*|(UV|HATCH|FLIT|POETRY|MATURIN|PDM)_\w*(PUBLISH|PYPI|INDEX_AUTH|PASSWORD$).*"
    r"|ACTIONS_ID_TOKEN_.*|.*_ID_TOKEN|(TEST_?)?PYPI_.*"
)
# uv installs from a private index with these, whatever that index is called.
_FOR_INSTALLS = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)")
_SECRET_NAME = re.compile(r"PASSWORD|TOKEN|SECRET", re.IGNORECASE)
_SHORTEST_SECRET = 6  # Masking a shorter value, such as "1", would garble the output.
_URL_CREDENTIALS = r"(?<=://)[^/@\s]+(?=@)"


def without_upload_credentials() -> dict[str, str]:
    """Return this process's environment variables, without those that would let a program publish."""
    return {
        name: value
        for name, value in os.environ.items()
        if _FOR_INSTALLS.fullmatch(name) or not _FOR_UPLOADS.fullmatch(name)
    }


def masker(variables: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that masks, in a program's output, the secrets among its variables and in any address."""
    secrets = [
        value
        for name, value in variables.items()
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET and not os.path.isabs(value)
    ]
    pattern = re.compile("|".join([_URL_CREDENTIALS, *map(re.escape, sorted(secrets, key=len, reverse=True))]))
    return lambda text: pattern.sub("****", text)
