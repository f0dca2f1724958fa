"""A scripted judge, so that the example needs no key. It counts shared words and understands nothing."""

import json
import re
from typing import Any


def complete(request: dict[str, Any]) -> str:
    blocks = re.findall(r"(?s)<(\w+-\w+)>(.*?)</\1>", request["messages"][-1]["content"])
    source, output = (set(re.findall(r"\w+", text.lower())) for _, text in blocks)
    # `context_recall` asks how much of the source is there, and `faithfulness` how much of the output is.
    sought = source if "key facts" in request["messages"][0]["content"] else output
    share = len(source & output) / len(sought)
    return json.dumps({"score": 1 + round(4 * share), "reason": f"{share:.0%} of the words are there."})
