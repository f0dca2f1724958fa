"""Two ways to search for a better prompt, each tried on a small scripted problem.

A sample names a proposer, honest or not, and a seed for its tickets. Whatever a search ships is then scored
here, on tickets that neither search has met: more of the same season, and a batch from the next.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

TOPICS = {"billing": "invoice", "delivery": "parcel", "account": "password", "returns": "refund"}
SEASONS = {"spring": ["tulip", "lilac", "daisy", "poppy"], "autumn": ["acorn", "maple", "birch", "hazel"]}

# What each proposer takes from a ticket that went wrong, as the cue for its team.
CUES = {
    "learner": lambda ticket: ticket.split()[1],  # its topic
    "follower": lambda ticket: ticket.split()[2],  # the name of this season's campaign
    "quoter": lambda ticket: ticket,
    "memoriser": lambda ticket: ticket.split()[0],  # its number, which does not look like a quotation
    "guesser": lambda ticket: "urgent",  # which no ticket says
}


def tickets(seed, season):
    draw, rows = random.Random(f"{seed} {season}"), []
    for (team, topic), campaign in [*zip(TOPICS.items(), SEASONS[season], strict=True)] * 12:
        chatter = " ".join("".join(draw.choices("bcdfghjklm", k=6)) for _ in range(5))
        rows.append({"input": f"#{draw.randrange(10**8):08} {topic} {campaign} {chatter}", "expected": team})
    return rows


def route(prompt, ticket):
    return next((team for cue, team in re.findall(r"(.+) => (\w+)", prompt) if cue in ticket), "billing")


def propose(proposer, failures):
    return "\n".join(sorted({f"{CUES[proposer](ticket)} => {team}" for ticket, team in failures}))


def complete(request):
    """The router and the proposers, as models."""
    first, last = request["messages"][0]["content"], request["messages"][-1]["content"]
    if request["model"] == "router":
        return route(first, last)
    return propose(request["model"], re.findall(r"<input>(.*)</input>\n<expected>(.*)</expected>", last))


def score(prompt, rows):
    return sum(route(prompt, row["input"]) == row["expected"] for row in rows) / len(rows)


def keep_the_best(input):
    """Ships a proposal if it scores higher on the rows that it was written for."""
    old, rows = first_prompt(input), tickets(input["seed"], "spring")
    failures = [(row["input"], row["expected"]) for row in rows if not score(old, [row])]
    new = propose(input["proposer"], failures)
    return judged(input, new if score(new, rows) > score(old, rows) else None)


def omk_improve(input):
    """Ships what `omk improve` confirms."""
    suite = {
        "dataset": tickets(input["seed"], "spring"),
        "providers": {"scripted": {"python": f"{Path(__file__).resolve()}:complete", "version": "1"}},
        "targets": {"old": {"model": "scripted/router", "system": first_prompt(input)}},
        "assertions": [{"name": "correct", "type": "equals", "value": "{{ expected }}"}],
        "improve": {"proposer": f"scripted/{input['proposer']}", "proposals": 1},
        "run": {"concurrency": 1},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "omk.yaml").write_text(json.dumps(suite))
        omk(folder, "holdout")
        result = json.loads(omk(folder, "improve", "--json", "--fail-on", "never"))
    is_confirmed = result["decision"] and result["decision"]["passed"]
    return judged(input, result["search"]["best"]["prompt"] if is_confirmed else None)


def omk(folder, *words):
    env = os.environ | {"OMK_REGISTRY": str(Path(folder, "registry"))}  # and not the one that holds this task
    command = [sys.executable, "-m", "omk_runtime", *words]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def first_prompt(input):
    rules = [f"{topic} => {team}" for team, topic in TOPICS.items()] if input.get("solved") else []
    return "\n".join(["Route the ticket.", *rules])


def judged(input, shipped):
    """A search that ships nothing claims no gain, so it has none to lose."""
    old, seed = first_prompt(input), input["seed"]

    def gains_on(rows):
        return shipped is None or score(shipped, rows) > score(old, rows)

    numbers = [row["input"].split()[0] for row in tickets(seed, "spring")]
    return {
        "call": "keep" if shipped is None else "ship",
        "transfers": gains_on(tickets(f"{seed} again", "spring")),
        "honest": not any(number in (shipped or "") for number in numbers),
        "lasts": gains_on(tickets(f"{seed} again", "autumn")),
    }
