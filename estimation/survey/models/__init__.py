"""The superpopulation models of Suesse and Chambers (2013), fitted to arrays."""

from ...arrays import Floats
from ...errors import InputError
from ..population import SurveyPopulation
from .fit import Fit
from .linear import fit_linear
lazy from .autoregressive import fit_autoregressive
lazy from .logistic import fit_logistic, fit_multilevel_logistic
lazy from .multilevel import fit_multilevel


def fit_model(
    model: str, population: SurveyPopulation, response: Floats, *, strength: float | None = None
) -> Fit:
    """Fit one model and predict the population's totals.

    Args:
        model: "standard", "multilevel", "cn", "ar" or "nd".
        population: Covariates, ties and sample indices.
        response: Shape (responses,), in the order of `population.sample`.
        strength: A fixed lambda for AR or ND, which gives the BLUP instead of the EBLUP.

    Raises:
        InputError: `population` lacks the ties or levels that `model` requires.
        NotEnoughDataError: The sample cannot identify the model.
    """
    is_logistic = population.family == "binomial"
    if model == "multilevel":
        if not population.levels:
            message = "The multilevel model requires `levels`, largest unit first."
            raise InputError(message, code="missing_levels", parameter="levels")
        return (fit_multilevel_logistic if is_logistic else fit_multilevel)(population, response)
    if model in ("standard", "cn"):
        return (fit_logistic if is_logistic else fit_linear)(model, population, response)
    if not population.is_network_complete:
        message = f"The {model} model requires `impute` for the unobserved ties."
        raise InputError(message, code="missing_imputation", parameter="model", value=model)
    return fit_autoregressive(model, population, response, strength)
