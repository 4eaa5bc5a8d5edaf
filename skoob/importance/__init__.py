"""Which columns matter."""
