"""Getting and keeping data: the walk, its sources, the stores and users' files."""

lazy from adjustedwalk.estimation.graphs.network import Network
lazy from adjustedwalk.estimation.graphs.synthetic import generate_network
lazy from adjustedwalk.estimation.simulation.ground_truth import true_values
lazy from adjustedwalk.estimation.simulation.walks import WalkSimulation, simulate_walk
lazy from adjustedwalk.estimation.version import __version__ as __version__

lazy from .errors import SourceError, StoreError
lazy from .io.networks import read_network
lazy from .labelling.desk import Desk
lazy from .mock import serving
lazy from .sampling.runner import Listener
lazy from .scoring.model_inputs import ScoringListener
lazy from .services.survey_table import survey_table
lazy from .sources.base import Account, Listing, Source
lazy from .study import Study

__all__ = [
    "Account",
    "Desk",
    "Listener",
    "Listing",
    "Network",
    "ScoringListener",
    "Source",
    "SourceError",
    "StoreError",
    "Study",
    "WalkSimulation",
    "generate_network",
    "read_network",
    "serving",
    "simulate_walk",
    "survey_table",
    "true_values",
]
