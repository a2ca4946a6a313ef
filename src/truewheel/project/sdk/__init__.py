"""Finds the libraries and versions of prebuilt SDKs, and puts them into a wrapper's wheel."""
