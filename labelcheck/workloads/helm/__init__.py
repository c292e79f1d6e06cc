"""Helm charts, rendered by the real `helm template`."""
