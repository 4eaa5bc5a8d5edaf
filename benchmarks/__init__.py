"""skoob beside its peers, in one run with equal settings: `python -m benchmarks`."""
