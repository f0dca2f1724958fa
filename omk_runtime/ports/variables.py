"""A request names its stored answer, so it cannot hold a key. Variables are filled in only as it is sent."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from omk_runtime.errors import Key
from omk_runtime.secrets import Secrets, label_of, variable_values


def filled_words(argv: Sequence[str], secrets: Secrets) -> list[str]:
    """A command with its variables filled in. Raises InputError for one that is not set."""
    words = list(argv)
    for place, value in _values(argv, secrets, ()).items():
        words[int(place[0])] = value
    return words


def filler(written: Any, secrets: Secrets, key: Key) -> Callable[[bytes], bytes]:
    """What fills in a JSON request at the places where the suite wrote a variable.

    It goes by place, so `${NAME}` in a sample's text stays text.
    """
    values = {place: value for place, value in _values(written, secrets, key).items() if place}

    def fill(request: bytes) -> bytes:
        body = msgspec.json.decode(request)
        for (*above, name), value in values.items():
            holder = body
            for step in above:
                holder = holder[step]
            holder[name] = value
        return msgspec.json.encode(body)

    return fill if values else bytes


def _values(written: Any, secrets: Secrets, key: Key) -> dict[Key, str]:
    return {
        place: secrets.expand(text, (*key, *place), label=label_of(place, written))
        for place, text in variable_values(written)
    }
