"""publish. This module imports nothing, so that `digests` can start work before the rest is loaded."""
