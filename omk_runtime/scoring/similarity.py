"""A right answer in other words shares few of them with the reference, but its embedding lies close by.

Closeness is the cosine of the two embeddings (Reimers and Gurevych, EMNLP 2019).
"""

from collections.abc import Callable, Sequence

import msgspec

from omk_runtime.core.ports import Call, Reply
from omk_runtime.core.work import Question
from omk_runtime.metrics.readings import Observed, Unobserved
from omk_runtime.plan.models import Message

Embedder = Callable[[Sequence[Message]], Call]


def ask(
    name: str, embed: Embedder, text: str, references: Sequence[str], grade: Callable[[float], Observed]
) -> Question | Observed:
    """`grade` is given the cosine with the nearest reference."""
    if not text.strip():  # which a server would refuse
        return grade(0.0)

    def read(reply: Reply) -> Observed | Unobserved:
        cosines = msgspec.json.decode(reply.text, type=list[float]) if reply.stop == "finished" else []
        if len(cosines) != len(references):
            note = f"the server did not give one embedding for each of {len(references) + 1} texts"
            return Unobserved("invalid", "embeddings-malformed", note=note)
        return grade(max(cosines))

    call = embed([Message("user", each) for each in (text, *references)])
    return Question(name, None, 0, call, read, "embeddings-provider-failure")
