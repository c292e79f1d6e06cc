"""The model of an image's files."""
