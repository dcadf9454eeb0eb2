"""Measure which source lines each trace runs."""
