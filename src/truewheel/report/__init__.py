"""Turns the commands' results into text, JSON and HTML."""
