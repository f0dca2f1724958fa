"""Two scripted models, which stand in for real ones.

`router` picks the team whose line in its system prompt shares the most words with the ticket.
`writer` adds the words of each ticket that went wrong to the line of its right team.
"""

import re

TEAMS = ("billing", "delivery", "account", "returns")


def complete(request):
    texts = [message["content"] for message in request["messages"]]
    return write(texts[-1]) if request["model"] == "writer" else route(texts[0], texts[-1])


def route(prompt, ticket):
    hints = read_hints(prompt)
    return max(TEAMS, key=lambda team: len(hints[team] & keywords(ticket)))


def write(request):
    prompt = re.search(r"<current_prompt>\n(.*?)\n</current_prompt>", request, re.S)[1]
    hints = read_hints(prompt)
    for ticket, team in re.findall(r"<input>(.*?)</input>\n<expected>(.*?)</expected>", request, re.S):
        hints[team] |= keywords(ticket)
    lines = [f"- {team}: {', '.join(sorted(hints[team]))}" for team in TEAMS if hints[team]]
    return "\n".join(["```", prompt.splitlines()[0], *lines, "```"])


def read_hints(prompt):
    lines = dict(re.findall(r"^- (\w+): (.*)$", prompt, re.M))
    return {team: keywords(lines.get(team, "")) for team in TEAMS}


def keywords(text):
    return set(re.findall(r"[a-z]{6,}", text.lower()))
