"""A scripted stand-in for a model with a weather tool.

It calls the tool if the question says "weather", or if it has seen the tool used. Otherwise it guesses.
It takes the words after "in" for the city, so "in Cairo now" misleads it.
"""

import json
import re


def complete(request):
    messages = request["messages"]
    text = messages[-1]["content"]
    if messages[-1]["role"] == "tool":
        return text
    has_seen_a_call = any(message["role"] == "tool" for message in messages)
    if "weather" not in text and not has_seen_a_call:
        return "It is probably about 20 degrees."
    city = re.search(r" in (.+)[.?]", text)[1]
    function = {"name": "weather", "arguments": json.dumps({"city": city})}
    message = {
        "role": "assistant",
        "tool_calls": [{"id": "call_1", "type": "function", "function": function}],
    }
    return {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
