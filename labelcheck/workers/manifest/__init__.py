"""The manifest: its rows, and the resources that they ask for."""
