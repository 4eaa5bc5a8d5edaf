"""Fitted trees as arrays, their votes, and what follows from their leaves."""
