"""Paths and users' objects, opened as row blocks."""
