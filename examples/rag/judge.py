"""A scripted judge, so that the example needs no key. It counts shared words and understands nothing."""

import json
import re
from typing import Any


def complete(request: dict[str, Any]) -> str:
    blocks = re.findall(r"(?s)<(\w+-\w+)>(.*?)</\1>", request["messages"][-1]["content"])
    source, output = (set(re.findall(r"\w+", text.lower())) for _, text in blocks)
    share = len(source & output) / len(source | output)
    return json.dumps({"score": 1 + round(4 * share), "reason": f"{share:.0%} of the words are shared."})
