"""Mach-O, the format of macOS programs and libraries: thin and fat, for the little-endian Macs."""
