"""Channels, used in batches. Each task switch costs time, and so does each switch from one job to another."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import trio

BACKLOG = 256
LINGER = 12  # turns of the event loop
BUSY, OVER_S = 0.85, 0.5

T = TypeVar("T")


async def put(channel: trio.MemorySendChannel[T], item: T) -> None:
    """Send, and wait only if the channel is full."""
    try:
        channel.send_nowait(item)
    except trio.WouldBlock:
        await channel.send(item)


async def take(channel: trio.MemoryReceiveChannel[T], *, linger: bool) -> list[T]:
    """The next items, or none once the channel is closed. To `linger` lets busy tasks add to them first."""
    batch: list[T] = []
    with suppress(trio.WouldBlock, trio.EndOfChannel):
        batch.append(await channel.receive())
        for _ in range(LINGER * linger):
            if not trio.lowlevel.current_statistics().tasks_runnable:
                break
            await trio.lowlevel.cancel_shielded_checkpoint()
        while True:
            batch.append(channel.receive_nowait())
    return batch


def cpu_bound() -> Iterator[bool]:
    """Whether the CPU has lately been what limits the run."""
    bound = False
    while True:
        began, used = time.monotonic(), time.thread_time()
        while (elapsed := time.monotonic() - began) < OVER_S:
            yield bound
        bound = time.thread_time() - used > BUSY * elapsed
