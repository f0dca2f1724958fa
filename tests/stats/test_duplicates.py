import os
import random
import string
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import DisjointSet

from omk_stats.duplicates import near_duplicates

# A text, a copy with a word or number changed, and another text on its topic.
SCRIPTS = {
    "English": (
        "A train leaves Paris at 9 and travels 300 km. When does it arrive in Lyon?",
        "A bus leaves Paris at 11 and travels 1,250.5 km. So when does it arrive in Lyon?",
        "A train from Lyon to Paris has 9 cars. How many seats does it have?",
    ),
    "Chinese": (
        "小明有5个苹果，他给了妹妹2个，请问他现在还剩下多少个苹果？",
        "小红有12个苹果,他给了弟弟7个,请问他现在还剩下多少个苹果",
        "小明去商店买苹果，每个苹果3元，他一共需要付多少钱？",
    ),
    "Japanese": (
        "東京から大阪まで新幹線で行くと、どのくらい時間がかかりますか。",
        "東京から京都まで新幹線で行くとどのくらい時間がかかりますか？",
        "大阪で一番おいしいラーメンの店はどこにありますか。",
    ),
    "Thai": (
        "แม่ซื้อมะม่วง๕ลูกจากตลาดแล้วแบ่งให้น้องสองลูกแม่เหลือมะม่วงกี่ลูก",
        "พ่อซื้อมะม่วง 12 ลูกจากตลาด แล้วแบ่งให้น้องสามลูก แม่เหลือมะม่วงกี่ลูก",
        "มะม่วงที่ตลาดราคากิโลกรัมละเท่าไรในฤดูร้อนปีนี้",
    ),
    "Hindi": (
        "राम के पास ५ किताबें हैं और वह दो किताबें अपने मित्र को देता है। कितनी बचीं?",
        "मोहन के पास 8 किताबें हैं और वह दो किताबें अपने भाई को देता है कितनी बचीं",
        "राम की किताबें पुस्तकालय में किस मंज़िल पर रखी हैं?",
    ),
    "Arabic": (
        "ذَهَبَ الوَلَدُ إِلَى السُّوقِ وَاشْتَرَى ٣ تُفَّاحَاتٍ، فَكَمْ دَفَعَ لِلْبَائِعِ؟",
        "ذهب الرجل الى الســوق واشترى 7 تفاحات فكم دفع للبائع",
        "متى يفتح السوق أبوابه في يوم الجمعة؟",
    ),
    "Russian": (
        "У Пети было 5 яблок, и он отдал ещё два сестре. Сколько яблок осталось?",
        "у маши было 17 яблок и он отдал еще два сестре сколько яблок осталось",
        "Сколько стоят 5 яблок, если Петя заплатил за два сорок рублей?",
    ),
}


def pairs(a, b=None):
    found = [(i, j) for i, j, _ in near_duplicates(a, b)]
    assert len(found) == len(set(found))
    return set(found)


class Writer(random.Random):
    def __init__(self, size=3000):
        super().__init__(1)
        self.words = ["".join(self.choices(string.ascii_lowercase, k=6)) for _ in range(size)]

    def text(self, length):
        return " ".join(self.choices(self.words, k=length))

    def edit(self, text, changes):
        words = text.split()
        for at in self.sample(range(len(words)), changes):
            words[at] = self.choice(["", self.text(1), f"{words[at]} {self.text(1)}"])
        return " ".join(words)


@pytest.mark.parametrize("script", SCRIPTS)
def test_finds_a_copy_and_not_a_text_on_its_topic(script):
    text, copy, other = SCRIPTS[script]
    assert pairs([text], [other, copy]) == {(0, 1)}
    forms = [unicodedata.normalize("NFD", text), text.upper(), text.replace(" ", ""), f"\ufeff «{text}»\n"]
    assert list(near_duplicates([text], forms)) == [(0, j, 1.0) for j in range(4)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("", " "),
        ("yes", "no"),
        ("12 + 7", "35 + 9"),
        ("1 23", "12 3"),
        ("👍", "👎"),
        ("?", "!"),
        ("दिल", "दाल"),
        ("Sort 4 8 1 9 3 7 2 6", "Sort 15 11 19 12 18 13 17 14"),
        ("What is the capital of France?", "What is the population of Spain?"),
    ],
)
def test_tells_apart(one, other):
    assert pairs([one], [other]) == set()


def test_similarity_is_the_share_of_words_in_common():
    assert list(near_duplicates(["a b c d e"], ["a b x d e"])) == [(0, 0, 0.8)]


@pytest.mark.parametrize(("vocabulary", "length", "changes"), [(3000, 8, 1), (3000, 2000, 30), (8, 60, 3)])
def test_finds_just_the_planted_copies(vocabulary, length, changes):
    write = Writer(vocabulary)
    a = [write.text(length) for _ in range(20_000 // length)]
    b = [write.edit(text, changes) for text in a] + [write.text(length) for _ in a]
    assert pairs(a, b) == {(i, i) for i in range(len(a))}


@pytest.mark.parametrize(("rows", "length"), [(1, 10), (3, 10), (300, 10), (300, 2)])
def test_a_shared_instruction_makes_no_copy(rows, length):
    write = Writer()
    frame = f"{write.text(150)} {{}} {write.text(20)}"
    questions = [write.text(length) for _ in range(2 * rows)]
    b = [*questions[rows:], write.edit(questions[0], length // 10)]
    assert pairs([*map(frame.format, questions[:rows])], [*map(frame.format, b)]) == {(0, rows)}


def test_a_template_with_two_slots_makes_no_copy_of_two_rows():
    write = Writer()
    frame = f"{write.text(60)} {{}} {write.text(60)} {{}} {write.text(10)}"
    a = frame.format("What is the capital of France?", "Paris")
    assert pairs([a], [frame.format("Who wrote Hamlet?", "Marlowe")]) == set()


def test_finds_a_question_under_another_instruction():
    write = Writer()
    first, second, questions = write.text(80), write.text(50), [write.text(12) for _ in range(40)]
    a, b = [f"{first} {q}" for q in questions[:21]], [f"{q} {second}" for q in questions[20:]]
    assert pairs(a, b) == {(20, 0)}


@pytest.mark.parametrize("copies", [5, 6, 7, 12, 40, 1000])
@pytest.mark.parametrize("changes", [0, 2])
def test_pairs_connect_a_text_that_is_copied_often(copies, changes):
    write = Writer()
    text = write.text(40)
    texts = [write.edit(text, changes) for _ in range(copies)] + [write.text(40) for _ in range(50)]
    groups = DisjointSet(range(len(texts)))
    for i, j in pairs(texts):
        assert i < j
        groups.merge(i, j)
    assert [group for group in groups.subsets() if len(group) > 1] == [set(range(copies))]


def test_many_equal_rows_each_get_a_partner():
    assert len(pairs(["same"] * 10, ["Same"] * 10)) == 100
    a, b = (
        [f"What is {n} squared?" for n in range(3000)],
        [f"What is {n} squared?" for n in range(2990, 5000)],
    )
    found = pairs(a, b)
    assert [len(set(side)) for side in zip(*found, strict=True)] == [len(a), len(b)]
    assert {(2990 + j, j) for j in range(10)} <= found
    assert len(found) <= len(a) + len(b)


def test_equal_rows_against_many_edits_give_few_pairs():
    write = Writer()
    text = write.text(40)
    found = pairs([text] * 300, [write.edit(text, 2) for _ in range(300)])
    assert [len(set(side)) for side in zip(*found, strict=True)] == [300, 300]
    assert len(found) <= 1000


@settings(max_examples=30)
@given(st.lists(st.text(st.characters(), max_size=20), max_size=12))
def test_any_text_is_a_copy_of_itself(texts):
    assert pairs(texts, texts) >= {(i, i) for i, text in enumerate(texts) if text.strip()}


def test_every_process_gives_the_same_pairs():
    write = Writer()
    text = write.text(30)
    texts = [write.edit(text, 3) for _ in range(200)]
    code = "import sys, omk_stats.duplicates as d; print(list(d.near_duplicates(sys.argv[1:])))"
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed}
        out = subprocess.check_output([sys.executable, "-c", code, *texts], env=env, text=True)
        assert out.strip() == str(list(near_duplicates(texts))) != "[]"
