"""A mock API over any network, in the dialect of any platform and with any of their faults."""

from .config import MockConfig
from .server import MockApi, serving

__all__ = ["MockApi", "MockConfig", "serving"]
