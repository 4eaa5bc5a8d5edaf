"""Bagging for rare classes."""
