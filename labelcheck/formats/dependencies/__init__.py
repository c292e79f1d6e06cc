"""Readers of dependency files. Each keeps only the packages that matter for GPUs."""
