"""Some rows ask for what omk cannot do: a live reply to each of several turns, or an image as input.

Sent as text, such a row would still get an answer and a score, and the verdict would be about nothing.
So it is refused, with one of these two errors.
"""

from omk_runtime.errors import InputError


def live_turns(count: int, fix: str) -> InputError:
    cause = f"this row has {count} user turns with no replies between them, and omk asks a target only once"
    return InputError(cause, f"write the replies in, as a chat, or {fix}")


def attachment(what: str) -> InputError:
    return InputError(
        f"this row holds {what}, and omk sends only text",
        "put its text in its place, or give a `python` or `command` target its path, in `data`",
    )
