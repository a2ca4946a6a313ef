"""Reads a wheel's binaries, resolves their dependency graph, and judges which tags are true of it."""
