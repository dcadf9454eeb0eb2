"""Run episodes in Ray actors."""
