"""Builds for a named target with a fetched compiler, which sees none of this machine's headers and libraries."""
