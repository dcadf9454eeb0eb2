"""Attach a browser context to an app instance."""
