"""Ray prints, handles signals and may exit the process that imports it, so it is kept out of omk's.

This module is the process that talks to Ray. On the socket at descriptor 0 it gets the address, the
`WorkerSetup`, and then `(message_id, slot, step)` for each step, which it answers with `(message_id,
result)`. Ray ends every slot when this process ends.
"""

import importlib
import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from omk_runtime.core.ports import Failure
from omk_runtime.ports.ray.slot import Slot

LOST = Failure("transient", "its Ray worker or node was lost", billed=True)


def main() -> None:
    omk, sending, ray = Connection(0), threading.Lock(), importlib.import_module("ray")
    try:
        ray.init(omk.recv(), log_to_driver=False)
    except Exception as error:
        return omk.send(str(error))
    omk.send(None)
    setup, slots = ray.put(omk.recv()), {}
    actor = ray.remote(num_cpus=1, max_restarts=0, max_task_retries=0)(Slot)

    def answer(message_id: int, done: Future[Any]) -> None:
        error: Any = done.exception()
        result = LOST if error else done.result()
        if isinstance(error, ray.exceptions.RayTaskError) or getattr(error, "actor_init_failed", False):
            result = Failure(
                "fatal", f"on a Ray worker: {str(getattr(error, 'cause', None) or error)[-2000:]}"
            )
        with sending:
            omk.send((message_id, result))

    def submit(message_id: int, slot: int, step: tuple[Any, ...]) -> None:
        if step == ("open",):
            slots[slot] = actor.remote(setup)
        if step:
            slots[slot].step.remote(*step).future().add_done_callback(partial(answer, message_id))
        else:
            ray.kill(slots.pop(slot))

    pool = ThreadPoolExecutor(1)  # Ray may block, and omk's end must still be seen
    try:
        while True:
            pool.submit(submit, *omk.recv())
    finally:
        os._exit(0)
