"""Statistics and an HTML page for a run directory."""
