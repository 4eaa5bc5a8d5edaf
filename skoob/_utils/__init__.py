"""Plumbing: argument rules, Numba, joblib, seeds and the saved form."""
