"""Two assistants that book a table. They differ only in how much of the chat they read."""

import re

DETAILS = {
    "day": (r"\w+day", "Which day would you like?"),
    "size": (r"\d+(?= people)", "For how many people?"),
    "time": (r"\d+ pm", "At what time?"),
}


def whole_chat(input: str, messages: list[dict[str, str]]) -> str:
    said = " ".join(message["content"] for message in messages if message["role"] == "user")
    known = {}
    for detail, (pattern, question) in DETAILS.items():
        found = re.findall(pattern, said)
        if not found:
            return question
        known[detail] = found[-1]
    return "Booked: {day} at {time} for {size}.".format(**known)


def last_two_messages(input: str, messages: list[dict[str, str]]) -> str:
    return whole_chat(input, [message for message in messages if message["role"] == "user"][-2:])
