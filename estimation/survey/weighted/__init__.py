"""Design-based estimation from a table with sampling weights, strata and clusters."""
