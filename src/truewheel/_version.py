"""The version of truewheel, which the build backend reads from here."""

__version__ = "0.1.0"
