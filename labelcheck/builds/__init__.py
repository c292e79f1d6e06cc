"""The ways in which a project builds its images."""
