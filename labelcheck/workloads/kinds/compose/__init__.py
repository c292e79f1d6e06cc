"""Compose services as workloads."""
