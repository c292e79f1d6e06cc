"""Rules about the way from a queue to the hardware."""
