"""Sampling designs: each supplies weights and replicate weights to the estimators."""
