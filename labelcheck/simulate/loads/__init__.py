"""Queue loads that are made from workflows or job records, and not from a scenario file."""
