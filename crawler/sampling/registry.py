"""The sampler of each sampling design."""

from collections.abc import Callable

from ..models import Settings
from .fetcher import Fetcher
from .random_walk import RandomWalkSampler
from .replay import ReplaySource
from .sampler import Sampler
lazy from .uniform.replay import UniformReplaySampler
lazy from .uniform.sampler import UniformSampler


def _create_uniform_sampler(fetcher: Fetcher, settings: Settings) -> Sampler:
    is_replay = isinstance(fetcher.source, ReplaySource)
    return UniformReplaySampler(fetcher, settings) if is_replay else UniformSampler(fetcher, settings)


SAMPLERS: dict[str, Callable[[Fetcher, Settings], Sampler]] = {
    "walk": RandomWalkSampler,
    "uniform": _create_uniform_sampler,
}
