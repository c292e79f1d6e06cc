"""Follows shell without running it, for RUN lines, workflow steps and scripts alike."""
