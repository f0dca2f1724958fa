"""A scripted help desk: it routes by shared words, and answers from the facts of the skills it loaded."""

import re
from pathlib import Path

from ruamel.yaml import YAML

FILES = sorted((Path(__file__).parent.parent / "skills").glob("*.yaml"))
SKILLS = {path.stem: YAML(typ="safe").load(path) for path in FILES}
WINDOW = 40  # words


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def manifest(input):
    return SKILLS.get(input, {})


def health(input):
    skill = manifest(input)
    unreachable = skill.get("facts", {}).keys() - {*words(skill.get("description", ""))}
    return "healthy" if skill.get("source") and not unreachable else "unhealthy"


def route_by_name(input):
    return next((name for name in SKILLS if name.rstrip("s") in words(input)), "none")


def route(input):
    shared = {name: len({*words(input)} & {*words(skill["description"])}) for name, skill in SKILLS.items()}
    return max(shared, key=shared.get) if any(shared.values()) else "none"


def answer(input, loaded):
    facts = (pair for name in loaded for pair in manifest(name).get("facts", {}).items())
    return next((fact for topic, fact in facts if topic in words(input)), "ask a person")


def unaided(input):
    return answer(input, [])


def routed(input):
    return answer(input, [route(input)])


def all_loaded(input):
    return answer(input, reversed(SKILLS))


def keep_latest(input):
    return route(" ".join([*words(input), *["noise"] * 100][-WINDOW:]))


def keep_request(input):
    return route(" ".join([*words(input), *["noise"] * 100][:WINDOW]))
