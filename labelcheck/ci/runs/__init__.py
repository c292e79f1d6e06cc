"""What GitHub does with a run: whether it starts, which jobs overlap, and which are skipped."""
