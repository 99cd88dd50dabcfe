"""Frames: the search for their end, their windows, and files of ids."""

import asyncio
from bisect import bisect_right

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adjustedwalk.crawler import SourceError
from adjustedwalk.crawler.models import SourceSpec
from adjustedwalk.crawler.sources.bluesky import BlueskySource
from adjustedwalk.crawler.sources.follows import build_profile
from adjustedwalk.crawler.sources.frame_file import read_frame_file
from adjustedwalk.crawler.sources.frames import CursorFrame
from adjustedwalk.estimation import InputError

SOURCE = BlueskySource(SourceSpec(location="bluesky", api_url="http://127.0.0.1:1"))
DIDS = ["did:plc:aaa2", "did:plc:bbb3", "did:plc:ccc4"]


class Directory:
    """Lists `numbers`, grows by `growth` at each request, and is wrongly empty at `faulty_requests`."""

    def __init__(self, numbers, page_size=100, growth=0, faulty_requests=()):
        self.numbers, self.page_size, self.growth = numbers, page_size, growth
        self.faulty_requests, self.request_count = faulty_requests, 0
        self.frame = CursorFrame(SOURCE, self.read_page)

    async def read_page(self, after, count):
        self.request_count += 1
        if self.growth:
            self.numbers = range(1, self.numbers.stop + self.growth)
        start = bisect_right(self.numbers, after)
        page = self.numbers[start : start + min(count, self.page_size)]
        return (
            [] if self.request_count in self.faulty_requests else [(number, str(number)) for number in page]
        )


@given(
    st.sets(st.integers(1, 400) | st.integers(10**6, 10**6 + 400) | st.integers(1, 10**12), min_size=1),
    st.sampled_from([2, 17, 100]),
)
def test_extent_and_windows_are_exact(numbers, page_size):
    directory = Directory(sorted(numbers), page_size)
    extent = asyncio.run(directory.frame.measure_extent())
    assert (extent.first, extent.first + extent.size - 1) == (min(numbers), max(numbers))
    window = range(extent.first, extent.first + min(extent.size, 200))
    records = asyncio.run(directory.frame.read_window(window))
    assert [number for number, _ in records] == sorted(number for number in numbers if number in window)


def test_end_of_large_growing_frame_is_found_cheaply():
    directory = Directory(range(1, 90_000_000), growth=20)
    assert asyncio.run(directory.frame.measure_extent()).size == directory.numbers[-1]
    assert directory.request_count <= 40


@pytest.mark.parametrize("first_faulty_request", range(2, 25, 3))
def test_wrongly_empty_pages_do_not_truncate_the_frame(first_faulty_request):
    directory = Directory(
        range(1, 3_000_000), faulty_requests=range(first_faulty_request, first_faulty_request + 3)
    )
    assert asyncio.run(directory.frame.measure_extent()).size == 2_999_999


def test_endpoint_that_ignores_its_cursor_is_refused():
    async def read_first_page(after, count):
        return [(1, "1"), (2, "2")]

    with pytest.raises(SourceError, match="expected them to increase"):
        asyncio.run(CursorFrame(SOURCE, read_first_page).measure_extent())


@pytest.mark.parametrize(
    "lines", [DIDS, ["did", *DIDS], ["id,handle", *(f"{did},x" for did in DIDS[::-1] * 2)]]
)
def test_frame_file_forms_give_same_ids(tmp_path, lines):
    (tmp_path / "ids.csv").write_text("\n".join(lines))
    frame = read_frame_file(str(tmp_path / "ids.csv"), SOURCE, {})
    assert asyncio.run(frame.read_window(range(asyncio.run(frame.measure_extent()).size))) == [
        *enumerate(DIDS)
    ]


def test_handle_in_frame_file_is_refused_with_its_row(tmp_path):
    (tmp_path / "ids.csv").write_text("\n".join(["id", *DIDS, "someone.test"]))
    with pytest.raises(InputError, match=r"row 5.*'someone.test' is not a DID"):
        read_frame_file(str(tmp_path / "ids.csv"), SOURCE, {})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("2024-02-29T23:30:00-02:00", {"created": "2024-03-01"}),
        (1_700_000_000, {"created": "2023-11-14"}),
        ("0001-01-01T00:00:00.000Z", {}),
        ("yesterday", {}),
        (10**30, {}),
    ],
)
def test_creation_time_becomes_utc_date(value, expected):
    assert build_profile(created=value) == expected
