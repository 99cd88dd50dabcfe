"""A synthetic social network whose profiles are correlated with a hidden group."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..arrays import Bools
from .generators import generate_homophilous_graph
from .network import Network

MINORITY, MAJORITY = "journalist", "other"

# Each part of a bio has phrases typical of journalists, typical of the others, and common to all.
_BIO_PARTS = (
    (
        "Reporter|Editor|Correspondent|Columnist|Freelance journalist|News producer|Photojournalist",
        "Engineer|Teacher|Nurse|Student|Designer|Researcher|Chef|Developer|Musician|Shop owner",
        "Writer|Parent of two|Night owl|Lifelong learner|Podcaster|Commuter|Optimist",
    ),
    (
        "Covering city hall|Covering courts and crime|On the climate beat|Investigations and data|"
        "Breaking news and politics|Stories about housing",
        "Into board games|Mostly cat pictures|Training for a marathon|Building small robots|"
        "Growing tomatoes|Learning the cello|Baking sourdough",
        "Coffee first|Football at weekends|Books and long walks|Curious about science|Films and travel",
    ),
    (
        "Tips welcome|Send me leads|Bylines in the local paper|Subscribe to my newsletter",
        "Here for the memes|Just lurking|Open to work|Ask me about my dog",
        "Views my own|Say hello|Always late|New here|Be kind|Posting now and then",
    ),
)
_PHRASE_PROBABILITIES = {MINORITY: (0.5, 0.12, 0.38), MAJORITY: (0.08, 0.52, 0.4)}
"""Each group's probability of each kind of phrase. The overlap keeps any classifier imperfect."""
_CLIENTS = ("web", "phone", "tablet")
_CLIENT_PROBABILITIES = {MINORITY: (0.5, 0.42, 0.08), MAJORITY: (0.3, 0.58, 0.12)}


def generate_network(
    size: int = 10_000, minority: float = 0.2, preference: float = 0.8, seed: int = 0
) -> Network:
    """Generate the homophilous graph of Berry et al. (2018), with a profile for each account.

    The hidden column `group` is `journalist` for the minority and `other` for the rest. Profiles have a
    `name`, a bio in `text`, a count of `posts` and a `client`; all but the name predict the group.

    Args:
        size: The number of accounts, at most 10 million.
        minority: The minority's fraction of the accounts.
        preference: The weight of an in-group tie; 0.5 gives no homophily.
        seed: The random seed.

    Raises:
        InputError: An argument is out of range.
    """
    ties, in_minority = generate_homophilous_graph(size, minority, preference, seed=seed)
    generator = np.random.default_rng([seed, 1])
    # Early accounts become the hubs; the permutation makes ids independent of degree.
    permutation = generator.permutation(size)
    in_minority = in_minority[np.argsort(permutation)]
    role, topic, ending = (_sample_phrases(part, in_minority, generator) for part in _BIO_PARTS)
    profiles = pd.DataFrame(
        {
            "name": "account-" + pd.Series(np.arange(size)).astype("str").str.zfill(len(str(size - 1))),
            "text": role + ". " + topic + ". " + ending + ".",
            "posts": generator.lognormal(5 + 0.5 * in_minority, 1.3).astype(np.int64),
            "client": _sample_by_group(_CLIENTS, _CLIENT_PROBABILITIES, in_minority, generator),
        }
    )
    hidden = pd.DataFrame({"group": pd.array([MAJORITY, MINORITY], dtype="str").take(in_minority * 1)})
    return Network.from_ties(permutation[ties], profiles=profiles, hidden=hidden)


def _sample_phrases(
    part: tuple[str, ...], in_minority: Bools, generator: np.random.Generator
) -> pd.Series[str]:
    kinds = [phrases.split("|") for phrases in part]
    probabilities = {
        group: tuple(
            probability / len(kind) for probability, kind in zip(by_kind, kinds, strict=True) for _ in kind
        )
        for group, by_kind in _PHRASE_PROBABILITIES.items()
    }
    return _sample_by_group(
        tuple(phrase for kind in kinds for phrase in kind), probabilities, in_minority, generator
    )


def _sample_by_group(
    options: tuple[str, ...],
    probabilities: Mapping[str, tuple[float, ...]],
    in_minority: Bools,
    generator: np.random.Generator,
) -> pd.Series[str]:
    minority_draws, majority_draws = (
        generator.choice(len(options), len(in_minority), p=probabilities[group])
        for group in (MINORITY, MAJORITY)
    )
    return pd.Series(
        pd.array(options, dtype="str").take(np.where(in_minority, minority_draws, majority_draws))
    )
