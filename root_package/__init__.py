"""Estimates of group shares, homophily and visibility in networks that can only be sampled.

The public names are in `adjustedwalk.crawler`, `adjustedwalk.estimation` and `adjustedwalk.cli`.
"""

lazy from adjustedwalk.estimation.version import __version__ as __version__
