"""Imputation of the unobserved ties of a partly known network."""
