"""Readers of dependency files. Each keeps only the packages that say something about GPUs."""
