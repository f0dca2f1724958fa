"""A scripted stand-in for a model. It picks the first team in its prompt whose words the ticket has."""

import re


def complete(request):
    prompt, ticket = (message["content"] for message in request["messages"])
    for team, words in re.findall(r"(?m)^- (\w+): (.*)$", prompt):
        if any(word in ticket.lower() for word in words.split(", ")):
            return team
    return "I cannot tell."
