"""Bagged ensembles, and the base of the estimators that wrap one."""
