"""Whole studies on the move: between stores, out to tables and graphs, and in from a table of steps."""
