"""Turn traces into masks and tasks."""
