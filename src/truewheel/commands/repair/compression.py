"""Sets up the cache of compressed libraries for a repair."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from truewheel.config.values import size_value
from truewheel.util.blobs import Blobs
from truewheel.util.cache import cache_folder
from truewheel.wheel import codec
from truewheel.wheel.compressor import Compressor

_VARIABLE = "TRUEWHEEL_COMPRESSION_CACHE"
_USUAL_LIMIT = "1 GB"


@contextmanager
def caching_compressor(level: int | None, spare_threads: int) -> Iterator[Compressor]:
    """Yield a compressor that uses the cache, unless its size is set to 0. The cache is trimmed when the block ends."""
    limit = size_value(os.environ.get(_VARIABLE) or _USUAL_LIMIT, _VARIABLE, Path())
    store = Blobs(cache_folder() / "compressed" / "libraries", limit, codec.crc32) if limit else None
    compressor = Compressor(level, store, spare_threads)
    try:
        yield compressor
    finally:
        compressor.stop_starting()
        if store:
            store.trim()
