"""Runs units of analysis, and records what each one read."""
