"""Running work: chunks, threads, executors, progress and checkpoints."""
