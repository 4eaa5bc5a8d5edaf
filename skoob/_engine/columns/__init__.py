"""Codes a table's columns as small ranks, for the grower."""
