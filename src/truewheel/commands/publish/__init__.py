"""The `publish` command. This module imports nothing, so that `digests` can start before the rest is loaded."""
