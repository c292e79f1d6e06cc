"""Follows a job's commands to see how they get GPUs, and which ones they can use."""
