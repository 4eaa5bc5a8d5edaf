"""Displays, which need the `plot` extra."""
