"""Readers of input tables and networks, and writers of output files."""
