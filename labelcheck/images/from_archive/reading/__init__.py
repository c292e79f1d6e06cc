"""Turns an archive, a layout or a folder into a `BuiltImage`. `sources.py` is the way in."""
