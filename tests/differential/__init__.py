"""Holds `check` and `repair` against real loaders, on generated projects. docs/differential.md describes it."""
