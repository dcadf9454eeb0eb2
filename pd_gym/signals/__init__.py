"""Extract and match assertions on page snapshots."""
