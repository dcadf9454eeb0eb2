"""Schedule and store a run."""
