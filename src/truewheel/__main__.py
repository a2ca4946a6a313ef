"""Runs the command line for `python -m truewheel`."""

from truewheel.cli import run

run()
