"""Grows trees from their bags, node by node."""
