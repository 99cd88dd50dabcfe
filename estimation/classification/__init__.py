"""Scorers that predict an account's group from its profile."""
