"""Domain codes, and the intercepts that let domains differ in ways that the formula omits."""

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError
from ..messages import format_count
from ..regression.least_squares import find_independent_columns
from ..regression.model_frame import ModelFrame
from ..results import Caveat
from .population import SurveyPopulation

MAX_DOMAINS = 2000
_MIN_RESPONSES_PER_DOMAIN = 10
"""With fewer on average, domain intercepts raise the population total's variance by over a tenth."""
_MAX_INTERCEPTS = 60
_MAX_CELLS = 20_000_000


def encode_domains(frame: ModelFrame, column: str) -> tuple[Ints, list[str]]:
    """Return each row's domain code, and the domain names."""
    codes, names = frame.encode_categories(column)
    if len(names) > MAX_DOMAINS:
        message = f"{column!r} has {len(names):,} values, and the limit is {MAX_DOMAINS:,} domains."
        raise InputError(message, code="too_many_domains", parameter="domain", value=column)
    return codes, names


def add_domain_terms(
    population: SurveyPopulation, response: Floats, column: str, names: list[str]
) -> tuple[SurveyPopulation, set[str], list[Caveat]]:
    """Return the population with domain intercepts if affordable, the withheld domains, and warnings."""
    assert population.domain is not None
    domain, sample = population.domain, population.sample
    counts = (population.unit_counts - population.unsampled_counts)[1:]
    is_empty = counts == 0
    cause = f"There are no responses in {format_count(int(is_empty.sum()), 'domain')}"
    if column not in dict(population.levels):
        # The largest domain comes last, so it becomes the baseline.
        observed = np.argsort(counts, kind="stable")[is_empty.sum() :]
        limit = min(len(sample) / _MIN_RESPONSES_PER_DOMAIN, _MAX_INTERCEPTS, _MAX_CELLS / population.size)
        if len(observed) <= limit:
            terms = np.where(
                is_empty[domain, None], counts[observed] / len(sample), domain[:, None] == observed
            )
            extended = population.add_terms(terms, tuple(f"{column}[{names[code]}]" for code in observed))
            if len(extended.terms) in find_independent_columns(
                np.column_stack([extended.design[sample], response])
            ):
                message = f"{cause}, so there is no estimate. To predict one, pass `levels={[column]}`."
                withheld = {names[code] for code in np.flatnonzero(is_empty)}
                return extended, withheld, [Caveat("domain_without_responses", message)] if withheld else []
        if is_empty.any() or not population.compute_group_moments(domain).is_confounded:
            message = (
                f"{column!r} has too many domains for one intercept each. Their estimates follow the "
                "formula, and their intervals include the variance between domains."
            )
            return population, set(), [Caveat("domains_pooled", message)]
    message = f"{cause}, so those estimates depend entirely on the model."
    return population, set(), [Caveat("domain_without_responses", message)] if is_empty.any() else []
