"""Typed look-ups in the tables of packages, base images and cards."""
