"""Finds who owns each bundled library and under what licence, and makes the files that say so in the wheel."""
