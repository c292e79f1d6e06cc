"""Writes the help of the rules about images, to fit each image and its hosts."""
