"""The coordinator, which takes each job from the queue to its settlement."""
