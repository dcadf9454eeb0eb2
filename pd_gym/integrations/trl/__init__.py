"""Training with TRL. It needs the `trl` extra; see docs/training.md."""
