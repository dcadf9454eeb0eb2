"""Gymnasium environments and spaces."""
