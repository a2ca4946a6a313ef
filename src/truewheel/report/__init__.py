"""Data → what a person or a script reads."""
