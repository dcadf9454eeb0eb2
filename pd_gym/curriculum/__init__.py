"""Select the next task."""
