"""Compose projects, merged as Compose merges them. `reader.ComposeReader` is the way in."""
