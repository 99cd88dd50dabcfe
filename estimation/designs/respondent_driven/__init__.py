"""Respondent-driven sampling: recruitment trees, their weights and the tree bootstrap."""
