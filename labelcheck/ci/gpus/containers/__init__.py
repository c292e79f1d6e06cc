"""Containers: what their flags give them, and what runs inside."""
