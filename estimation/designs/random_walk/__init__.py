"""The re-weighted random walk: transitions, weights, diagnostics and population size."""
