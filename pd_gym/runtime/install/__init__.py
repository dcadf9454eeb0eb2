"""Fetch an app and cache its code, dependencies and seed data."""
