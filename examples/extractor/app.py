"""Two rule-based extractors of orders. Like a model, the second puts its JSON in a code fence."""

import json
import re

COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}


def first_match(message: str) -> str:
    amount, city = re.search(r"(\d+) (\w+)", message), re.search(r"to ([A-Z]\w+)", message)
    return json.dumps(
        {
            "item": amount and amount[2].removesuffix("s"),
            "quantity": amount and int(amount[1]),
            "city": city and city[1],
            "gift": "gift" in message,
        }
    )


def more_rules(message: str) -> str:
    amounts = re.findall(rf"\b(\d+|{'|'.join(COUNTS)}) (?!gift|present)(\w+)", message.lower())
    count, item = amounts[-1]
    city = re.search(r"\b(?:to|in) ([A-Z]\w+(?: [A-Z]\w+)?)", message)
    order = {
        "item": item.removesuffix("s"),
        "quantity": COUNTS.get(count) or int(count),
        "city": city and city[1],
        "gift": re.search(r"(?i)(?<!no )(?<!not a )(gift|present)", message) is not None,
    }
    return f"Here is the order:\n```json\n{json.dumps(order, indent=2)}\n```"
