"""The queue and the allocator scripts, which grant GPUs."""
