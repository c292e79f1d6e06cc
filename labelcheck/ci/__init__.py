"""GitHub workflows: their jobs, runners and calls."""
