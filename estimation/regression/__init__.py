"""Model formulas, design matrices and model fitting."""
