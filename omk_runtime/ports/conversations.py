"""Code that keeps a chat's history by its id must never be given one id for two conversations.

An id that followed from the plan would be the same in every run. So the call that opens a conversation gets
a random one as it is sent, and its reply keeps that id for the turns that follow, a resume's among them.
"""

import uuid
from dataclasses import dataclass

from msgspec.structs import replace

from omk_runtime.core.ports import Failure, Lease, Port, Reply, Spend
from omk_runtime.targets.scripts import NEW_CONVERSATION

_NEW = NEW_CONVERSATION.encode()


class ConversationPort:
    def __init__(self, port: Port) -> None:
        self._port, self.server, self.runs_code = port, port.server, port.runs_code

    def worst_case(self, request: bytes) -> Spend:
        return self._port.worst_case(request)

    async def acquire(self, request: bytes) -> Lease | Failure:
        if _NEW not in request:
            return await self._port.acquire(request)
        fresh = str(uuid.uuid4())
        lease = await self._port.acquire(request.replace(_NEW, fresh.encode()))
        return lease if isinstance(lease, Failure) else _OpeningLease(lease, fresh)

    async def aclose(self) -> None:
        await self._port.aclose()


@dataclass(slots=True)
class _OpeningLease:
    lease: Lease
    conversation_id: str

    async def call(self) -> Reply | Failure:
        outcome = await self.lease.call()
        if isinstance(outcome, Failure):
            return outcome
        return replace(outcome, conversation_id=self.conversation_id)

    async def release(self) -> None:
        await self.lease.release()
