"""A JavaScript pattern compiles in Python too, but `$`, `.`, `\\d` and `\\b` then match other texts.

These functions write patterns that mean in omk what a text or a pattern means in promptfoo.
"""

import re

_SPACES = r"\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_ESCAPE = r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|c[A-Za-z]|k<\w+>|.)"
_TOKEN = re.compile(rf"{_ESCAPE}|\[(?:\\.|[^\]\\])*\]|\{{[0-9]+(?:,[0-9]*)?\}}|.", re.DOTALL)
_IN_CLASS = re.compile(rf"{_ESCAPE}|\[", re.DOTALL)
_OUTSIDE = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "{": r"\{",
    "[^]": r"(?s:.)",
    "[]": "(?!)",
    r"\s": f"[{_SPACES}]",
    r"\S": f"[^{_SPACES}]",
}


def literal(text: str) -> str:
    """Unlike `re.escape`, this leaves spaces and hyphens readable."""
    return re.sub(r"[\\.^$*+?()[\]{}|]", r"\\\g<0>", text)


def from_javascript(pattern: str) -> str:
    tokens = _TOKEN.findall(pattern)
    ascii_only = re.search(r"\\[dDwWbBsS]", pattern)
    return ("(?a)" if ascii_only else "") + "".join(map(_token, tokens))


def _token(token: str) -> str:
    if token in _OUTSIDE:
        return _OUTSIDE[token]
    if token.startswith("[") and len(token) > 1:
        inside = {"[": r"\[", r"\s": _SPACES}
        return "[" + _IN_CLASS.sub(lambda one: inside.get(one[0]) or _escape(one[0]), token[1:])
    return _escape(token) if token.startswith("\\") else token


def _escape(token: str) -> str:
    if token.startswith(r"\k<"):
        return r"\g" + token[2:]
    if token.startswith(r"\c") and len(token) == 3:
        return rf"\x{ord(token[2]) % 32:02x}"
    if len(token) == 2 and token[1].isalpha() and token[1] not in "dDwWsSbBfnrtv":
        return token[1]  # JavaScript reads `\A` and `\p` as those letters
    return token
