"""Finds the best cut of one node, by each criterion."""
