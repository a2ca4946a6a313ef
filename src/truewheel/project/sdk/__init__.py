"""Prebuilt SDKs: finding their libraries and versions, and putting them into a wrapper's wheel."""
