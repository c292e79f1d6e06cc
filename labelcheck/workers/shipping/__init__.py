"""Every image that a project ships, worker or not, and what each is meant for."""
