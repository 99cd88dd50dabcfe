"""Variance estimation and confidence intervals, independent of the sampling design."""
