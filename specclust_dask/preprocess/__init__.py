"""Counts and tables, turned into dense features."""
