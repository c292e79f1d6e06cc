"""Facts about images that have been built."""
