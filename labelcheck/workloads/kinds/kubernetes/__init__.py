"""Kubernetes resources, as Kustomize leaves them."""
