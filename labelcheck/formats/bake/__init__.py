"""Bake files: HCL's expressions, the targets that they describe, and `docker buildx bake`."""
