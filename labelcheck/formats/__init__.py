"""Readers of file formats. Each parses once, into a model that keeps positions."""
