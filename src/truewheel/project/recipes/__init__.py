"""Fetches native dependencies, builds each once into a cached prefix, and describes them to the backend."""
