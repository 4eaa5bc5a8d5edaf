"""Choosing arguments by their out-of-bag score."""
