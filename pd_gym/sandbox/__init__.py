"""Isolated process trees with no network and a restricted filesystem."""
