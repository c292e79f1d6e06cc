"""The one model of an image's files, and what copies and moves them."""
