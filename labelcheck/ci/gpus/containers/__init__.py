"""Reads the command lines that start containers."""
