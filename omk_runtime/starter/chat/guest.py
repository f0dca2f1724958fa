"""A scripted stand-in for the model that plays the user. It answers each question from the persona."""

import re
from typing import Any

ANSWERS = {"Which day": r"\w+day", "how many": r"\d+ people", "what time": r"\d+ pm"}


def complete(request: dict[str, Any]) -> str:
    persona, reply = request["messages"][0]["content"].splitlines()[-1], request["messages"][-1]["content"]
    for question, pattern in ANSWERS.items():
        if question in reply:
            return f"{re.findall(pattern, persona)[0]}, please."
    return "[END]"
