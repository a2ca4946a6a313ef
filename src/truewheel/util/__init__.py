"""Plumbing that knows nothing about wheels: files, processes, threads, text and HTTP."""
