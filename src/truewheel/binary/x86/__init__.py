"""Finds x86-64 code that needs more than the baseline CPU. docs/cpu.md tells how."""
