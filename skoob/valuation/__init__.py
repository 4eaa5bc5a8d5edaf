"""Which rows help and which hurt."""
