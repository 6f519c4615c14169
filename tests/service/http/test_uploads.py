"""Joining the chunks of a request's body."""

import asyncio
import tracemalloc

import pytest

from service.http import uploads


async def chunks_of(parts):
    for part in parts:
        yield part


@pytest.mark.parametrize("limit", [1, 4, 100])
def test_a_body_is_whole_wherever_the_buffer_takes_over(limit, monkeypatch):
    monkeypatch.setattr(uploads, "_MAX_JOINED_BYTES", limit)
    assert asyncio.run(uploads.join(chunks_of([b"ab", b"", b"cd", b"efg", b""]))) == b"abcdefg"


def test_a_very_large_body_is_not_held_twice(monkeypatch):
    monkeypatch.setattr(uploads, "_MAX_JOINED_BYTES", 2**20)

    async def peak_over_size():
        tracemalloc.start()
        try:
            body = await uploads.join(chunks_of(bytes(2**18) for _ in range(80)))
            return tracemalloc.get_traced_memory()[1] / len(body)
        finally:
            tracemalloc.stop()

    assert asyncio.run(peak_over_size()) < 1.3
