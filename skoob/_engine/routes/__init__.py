"""Sends rows down fitted trees: to predict, to permute and to attribute."""
