"""Workflow jobs, their runners, and how their steps get GPUs."""
