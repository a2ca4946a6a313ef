"""Reads and builds a user's project: its SDKs, its native dependencies and its build backend."""
