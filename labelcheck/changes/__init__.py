"""Compares two revisions of a project."""
