"""Where and how work runs: clusters, the executor, checkpoints and progress."""
