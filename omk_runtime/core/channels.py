"""Channels, used in batches. Each task switch costs time, and so does each switch from one job to another."""

from contextlib import suppress
from typing import TypeVar

import trio

BACKLOG = 256
LINGER = 12  # turns of the event loop

T = TypeVar("T")


async def put(channel: trio.MemorySendChannel[T], item: T) -> None:
    """Send, and wait only if the channel is full."""
    try:
        channel.send_nowait(item)
    except trio.WouldBlock:
        await channel.send(item)


async def take(channel: trio.MemoryReceiveChannel[T]) -> list[T]:
    """The next items, or none once the channel is closed. While other tasks have work, more may join."""
    batch: list[T] = []
    with suppress(trio.WouldBlock, trio.EndOfChannel):
        batch.append(await channel.receive())
        for _ in range(LINGER):
            if not trio.lowlevel.current_statistics().tasks_runnable:
                break
            await trio.lowlevel.cancel_shielded_checkpoint()
        while True:
            batch.append(channel.receive_nowait())
    return batch
