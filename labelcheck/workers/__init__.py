"""Decides which Dockerfiles are workers, and which manifest row belongs to each."""
