"""Works out what a built image holds for GPUs, and whether that loads."""
