"""The Python programs that a job runs."""
