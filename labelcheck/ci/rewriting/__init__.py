"""Edits that fix a workflow's findings. They change text in place, and leave the rest alone."""
