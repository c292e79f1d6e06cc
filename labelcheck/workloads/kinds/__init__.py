"""The kinds of workload. Each `WorkloadSource` in this package is found automatically."""
