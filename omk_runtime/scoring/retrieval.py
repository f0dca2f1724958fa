"""A wrong answer may be the retriever's fault or the writer's. These metrics read the ranking alone.

They are trec_eval's `recall`, `P`, `recip_rank` and `ndcg_cut`. For nDCG see Järvelin and Kekäläinen, ACM
TOIS 20, 2002: a passage's gain is its grade, divided by log₂(rank + 1).
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from omk_runtime.metrics.readings import Observed
from omk_runtime.plan.metrics import Mrr, Ndcg, PrecisionAtK, RecallAtK
from omk_runtime.plan.samples import Passage
from omk_runtime.scoring.folding import composed
from omk_runtime.scoring.scheme import clip


def key_of(id_or_text: str) -> str:
    return composed(" ".join(id_or_text.split()))


def measure(
    metric: RecallAtK | PrecisionAtK | Mrr | Ndcg, retrieved: Sequence[Passage], grades: Mapping[str, float]
) -> Observed:
    """`grades` holds the relevant passages, by the `key_of` their id or their text."""
    gains, left = [], dict(grades)
    for passage in retrieved[: metric.k]:  # a passage that comes twice counts once
        gains.append(left.pop(key_of(passage.id or ""), 0) or left.pop(key_of(passage.text), 0))
    ranks = [rank for rank, gain in enumerate(gains, 1) if gain]
    match metric:
        case RecallAtK():
            value = len(ranks) / len(grades)
        case PrecisionAtK():
            value = len(ranks) / metric.k
        case Mrr():
            value = 1 / ranks[0] if ranks else 0.0
        case Ndcg():
            value = min(_discounted(gains) / _discounted(sorted(grades.values())[::-1][: metric.k]), 1.0)
    notes = [f"relevant at rank {', '.join(map(str, ranks))}"] if ranks else []
    if left:
        notes.append(f"missed {', '.join(clip(key, 40) for key in sorted(left))}")
    return Observed(value, note=clip("; ".join(notes), 200))


def _discounted(gains: Iterable[float]) -> float:
    return math.fsum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))
