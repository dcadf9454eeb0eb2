"""Measure how often a task's reward is wrong."""
