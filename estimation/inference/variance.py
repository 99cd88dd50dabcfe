"""The variance estimator: from error terms to the unadjusted variance of the design and of the labels."""

from dataclasses import dataclass

from ..arrays import Floats


@dataclass(frozen=True, kw_only=True)
class VarianceComponents:
    """The variance of one estimate, by source. The estimates are unbiased, so they can be negative."""

    design: float
    covariance: float
    """The part of `design` that comes from covariances between replicate groups."""
    labels: float
    labels_instability: float
    """The labels' term in the denominator of Satterthwaite's degrees of freedom."""
    labels_third_moment: float


@dataclass(frozen=True, kw_only=True, eq=False)
class VarianceEstimator:
    """Each variance is the dot product of its factors, shape (error_count,), with the squared errors."""

    design_factors: Floats
    label_factors: Floats
    covariance_terms: slice
    symmetric_count: int = 0
    """The number of final errors whose sign is arbitrary, so that they have no third moment."""

    def decompose_variance(self, errors: Floats) -> VarianceComponents:
        squares = errors**2
        label_terms = self.label_factors * squares
        skewed = slice(len(errors) - self.symmetric_count)
        return VarianceComponents(
            design=float(self.design_factors @ squares),
            covariance=float(self.design_factors[self.covariance_terms] @ squares[self.covariance_terms]),
            labels=float(label_terms.sum()),
            labels_instability=float(label_terms @ label_terms) / 2,
            labels_third_moment=float(label_terms[skewed] @ errors[skewed]),
        )
