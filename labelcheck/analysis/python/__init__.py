"""Follows Python without running it, from an entry point through its imports."""
