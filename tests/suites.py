"""Suites for the scripted provider, whose `quiz` model is right as often as its prompt says."""


def questions(n):
    return [{"id": f"q{i:03}", "input": f"Question {i}?"} for i in range(n)]


def quiz(server, *, old=0.4, new=0.8, judges=0, **more):
    suite = {
        "providers": {"p": {"base_url": server.url}},
        "targets": {
            "old": {"model": "p/quiz", "system": f"accuracy={old}"},
            "new": {"model": "p/quiz", "system": f"accuracy={new} "},
        },
        "assertions": [{"type": "contains", "value": "RIGHT"}],
    }
    if judges:
        suite |= {"rubric": "The answer is right.", "judges": [f"p/judge-{n}" for n in range(judges)]}
    return suite | more


def completion(text, **usage):
    return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage}
