import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from omk_runtime.plan.metrics import Mrr, Ndcg, PrecisionAtK, RecallAtK
from omk_runtime.plan.samples import Passage
from omk_runtime.scoring.retrieval import measure

IDS = st.sampled_from("abcdefgh")


@given(
    st.lists(IDS, min_size=1, unique=True),
    st.dictionaries(IDS, st.integers(1, 3), min_size=1),
    st.integers(1, 9),
)
def test_each_metric_is_trec_evals(ranking, grades, k):
    ours = {
        f"recall_{k}": RecallAtK(k, values=None),
        f"P_{k}": PrecisionAtK(k, values=None),
        f"ndcg_cut_{k}": Ndcg(k, values=None),
        "ndcg": Ndcg(values=None),
        "recip_rank": Mrr(values=None),
    }
    evaluator = pytrec_eval.RelevanceEvaluator({"q": grades}, set(ours))
    theirs = evaluator.evaluate({"q": {name: -float(rank) for rank, name in enumerate(ranking)}})["q"]
    passages = [Passage("", name) for name in ranking]
    assert {name: measure(each, passages, grades).value for name, each in ours.items()} == pytest.approx(
        theirs
    )


def test_a_passage_goes_by_its_id_or_its_text_and_counts_once():
    passages = [Passage("x", "a"), Passage("y", "a"), Passage(" Loans last\nthree weeks. ")]
    found = measure(RecallAtK(3, values=None), passages, {"a": 1, "Loans last three weeks.": 1, "z": 1})
    assert (found.value, found.note) == (2 / 3, "relevant at rank 1, 3; missed z")


def test_nothing_retrieved_scores_zero():
    assert [measure(kind(3, values=None), [], {"a": 1}).value for kind in (RecallAtK, Mrr, Ndcg)] == [0, 0, 0]
