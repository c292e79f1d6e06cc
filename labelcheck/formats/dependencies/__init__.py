"""Readers of dependency files. Each keeps only the packages that bear on GPUs."""
