"""Scores and confidence intervals."""
