"""Statistics: arrays in, frozen results out. No network, store or terminal."""

lazy from .ergm.chain import DegeneracyError
lazy from .ergm.dyads import Dyads
lazy from .ergm.model import Ergm, ErgmFit
lazy from .errors import AdjustedWalkError, InputError, NotEnoughDataError
lazy from .inference.comparison import StudyComparison, compare_estimates
lazy from .regression.results import Regression
lazy from .results import Caveat, Estimate, Estimates
lazy from .simulation.survey.study import SurveySimulation, simulate_survey
lazy from .survey.results import SurveyEstimates
lazy from .survey.tables import estimate_survey
lazy from .version import __version__ as __version__

__all__ = [
    "AdjustedWalkError",
    "Caveat",
    "DegeneracyError",
    "Dyads",
    "Ergm",
    "ErgmFit",
    "Estimate",
    "Estimates",
    "InputError",
    "NotEnoughDataError",
    "Regression",
    "StudyComparison",
    "SurveyEstimates",
    "SurveySimulation",
    "compare_estimates",
    "estimate_survey",
    "simulate_survey",
]
