"""Laneway: boards, lists and cards."""
