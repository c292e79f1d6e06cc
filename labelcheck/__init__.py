"""A linter, manifest tool and simulator for teams that route work to CPUs and GPUs."""

__version__ = "0.2.0"
