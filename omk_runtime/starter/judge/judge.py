"""A scripted stand-in for a judge. It looks for a few words, and understands nothing."""

import json
import re

SIGNS = {"a step": r"\b(open|choose|send|reply|we will)\b", "a time": r"\b(today|tomorrow|days|hours?)\b"}


def complete(request):
    material = request["messages"][-1]["content"]
    output = re.search(r"(?s)<(output-\w+)>(.*?)</\1>", material)[2].lower()
    if "does not blame" in material:
        blames = "you should have" in output
        return json.dumps(
            {"pass": not blames, "reason": "It blames them." if blames else "It blames no one."}
        )
    found = [sign for sign, pattern in SIGNS.items() if re.search(pattern, output)]
    reason = f"It names {' and '.join(found) or 'no step and no time'}."
    return json.dumps({"score": 1 + 2 * len(found), "reason": reason})
