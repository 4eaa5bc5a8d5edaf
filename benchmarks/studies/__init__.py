"""Accuracy studies, each run as `python -m benchmarks.studies.NAME`."""
