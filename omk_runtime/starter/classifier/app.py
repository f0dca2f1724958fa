"""Two keyword classifiers of support tickets. Like a model, the second answers in a sentence."""

import re

KEYWORDS = {
    "billing": "charge refund invoice price payment receipt bill paid cost discount",
    "delivery": "parcel deliver courier track ship arrive depot driver",
    "account": "password log account profile username sign locked email",
    "safety": "smoke burn fire shock spark melt hot overheat swollen cut",
}


def whole_words(ticket: str) -> str:
    words = set(re.findall(r"\w+", ticket.lower()))
    return next((label for label, keys in KEYWORDS.items() if words & set(keys.split())), "billing")


def word_starts(ticket: str) -> str:
    """The label with the most keywords wins, and among equals the last: a safety ticket must not wait."""
    hits = {
        label: sum(re.search(rf"\b{key}", ticket.lower()) is not None for key in keys.split())
        for label, keys in reversed(KEYWORDS.items())
    }
    best = max(hits, key=lambda label: hits[label])
    return f"This ticket is about **{best.title()}**." if hits[best] else "I cannot tell."
