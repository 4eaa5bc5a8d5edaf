"""The error by member count, from one fit."""
