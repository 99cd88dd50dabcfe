"""A cheap estimate of the number of open accounts in a frame, for comparison with a walk."""

import math
from typing import NamedTuple

import numpy as np

from adjustedwalk.estimation.designs.uniform.selection import Windows

from ...models import Settings
from ...sources.frames import Frame
from ..fetcher import Fetcher
from .fetcher import SampleFetcher


class FrameSize(NamedTuple):
    """The estimated number of open accounts. `standard_error` is 0 if the whole frame was read."""

    size: float
    standard_error: float


async def estimate_frame_size(
    fetcher: Fetcher, frame: Frame, settings: Settings, window_count: int = 32
) -> FrameSize:
    """Count the open accounts in `window_count` windows, at least 2. Nothing is stored.

    It costs about 30 requests to find the end of a platform's frame, and up to 5 for each window.

    Raises:
        StopCrawl: The request budget is spent.
        SourceError: The source cannot be read.
    """
    extent = await frame.measure_extent()
    windows = Windows(extent.size, extent.width, settings.seed)
    ranges = windows.get_ranges(0, window_count)
    units = await SampleFetcher(fetcher, frame, settings).read_windows(extent, ranges, 0)
    open_windows = [unit.window for unit in units if not unit.measured.account.closed]
    counts = np.bincount(open_windows, minlength=len(ranges))
    # The windows are evenly spread, so the variance under simple random sampling is conservative.
    variance = counts.var(ddof=1) / len(counts) * (1 - len(counts) / windows.total) if len(counts) > 1 else 0
    return FrameSize(float(windows.total * counts.mean()), windows.total * math.sqrt(variance))
