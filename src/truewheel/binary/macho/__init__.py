"""Mach-O, thin and fat, for the little-endian Macs."""
