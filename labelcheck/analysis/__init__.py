"""Interpreters that follow shell, Python and Makefiles without running them."""
