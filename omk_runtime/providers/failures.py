"""What a server's error means for the run: wait, try again, give up this request, or stop."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from omk_runtime.core.ports import Cause, Failure, Reply
from omk_runtime.plan.models import Model
from omk_runtime.text import load_json, printable

_QUOTED = 400  # characters of a server's message

_GAVE_UP = (502, 504, 524)  # a gateway that stopped waiting has not stopped the model, or its bill
_FIXES = {
    **dict.fromkeys((401, 403), "Check the key of `{}`, and what it may use."),
    402: "The account's credit or quota is spent: add credit, or raise its limit.",
    **dict.fromkeys((404, 405), "Check the URL of `{}`."),
    407: "Check the user and password in HTTP_PROXY or `{}.proxy`.",
}

# A 429 is matched by its codes alone, since Gemini words a passing limit as OpenAI words a spent quota.
_NO_MONEY = re.compile(
    r"insufficient_quota|billing_|credit.balance|spend.limit|budget_exceeded|reached your .{0,30}usage limit"
)
_MODERATED = re.compile(
    r"content_filter|content_policy|invalid_prompt|requires moderation|content exists risk"
)
_TOO_LONG = re.compile(
    r"context.(length|size|window|limit)|prompt is too long|input.{0,30}(too long|exceeds)|string_above_max"
    r"|maximum model length|request too large"
)
_BAD_KEY = re.compile(r"api.key.{0,12}(not valid|invalid|expired)|(invalid|incorrect|a valid).api.key")
_NO_MODEL = re.compile(
    r"model.{0,80}(not.found|not.exist)|(invalid|unknown|not a valid|no such) model|deploymentnotfound"
)
# What an error inside a 200 would have had as its status. Any other is taken for the server's fault.
_STATUS_OF = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "invalid_api_key": 401,
    "authentication_error": 401,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "content_filter": 400,
    "context_length_exceeded": 400,
    "model_not_found": 404,
}


def wait_hint(headers: Mapping[str, str], body: str = "") -> float | None:
    """The seconds that the server asks for, if it names a number or a date."""
    delay = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)
    after = headers.get("retry-after", "")
    for text, unit in ((headers.get("retry-after-ms", ""), 1e-3), (after, 1), (delay[1] if delay else "", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(text) * unit) < float("inf"):
                return seconds
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(after)
        return max(0, (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return None


def _meaning(status: int, headers: Mapping[str, str], setting: str) -> tuple[Cause, str]:
    retry = headers.get("x-should-retry")
    if status == 429:
        return ("fatal", "The server says not to try again.") if retry == "false" else ("rate-limited", "")
    if retry == "true" or (retry != "false" and (status in (408, 409) or status >= 500)):
        return "transient", ""
    if status < 400:
        return (
            "fatal",
            f"omk follows no redirect, since the key would go along: correct the URL of `{setting}`.",
        )
    if status in _FIXES:
        return "fatal", _FIXES[status].format(setting)
    return "rejected", ""


def _message(status: int, said: str, fix: str) -> str:
    said = printable(" ".join(said[:_QUOTED].split())).rstrip(".") or "no message"
    return f"HTTP {status}: {said}. {fix}".rstrip()


def by_status(status: int, headers: Mapping[str, str], text: str, setting: str) -> Failure:
    """Sort any server's error. `text` must be scrubbed; `setting` names the server in the suite."""
    cause, fix = _meaning(status, headers, setting)
    return Failure(cause, _message(status, text, fix), wait_hint(headers, text), status in _GAVE_UP)


def from_provider(
    status: int, headers: Mapping[str, str], text: str, model: Model, key_fix: str
) -> Failure | Reply:
    """Sort a model provider's error, which says more than its status. `text` must be scrubbed.

    Moderation of one input is a Reply: a refusal of that case.
    """
    error = _error(text)
    said, code, details = str(error.get("message") or text), str(error.get("code")), error.get("details")
    codes = f"{code} {error.get('type')} {details.get('error_code') if isinstance(details, dict) else ''}"
    clues = f"{codes} {said[:_QUOTED]}".lower()
    meant = status
    if status < 300:
        named = _STATUS_OF.get(code) or _STATUS_OF.get(str(error.get("type")), 500)
        meant = int(code) if re.fullmatch(r"[45]\d\d", code) else named
    cause, fix = _meaning(meant, headers, f"providers.{model.provider}")
    invalid = cause == "rejected" and meant < 500
    if _NO_MONEY.search(clues if invalid else codes):
        cause, fix = "fatal", _FIXES[402]
    elif meant in (400, 403) and _MODERATED.search(clues):
        return Reply("", "refused")
    elif (invalid and _TOO_LONG.search(clues)) or (meant == 429 and "request too large" in clues):
        cause, fix = "rejected", "Shorten this input, or lower `max_tokens`."
    elif (cause == "fatal" and meant in (401, 403)) or (invalid and _BAD_KEY.search(clues)):
        cause, fix = "fatal", key_fix
    elif meant == 404 or (invalid and _NO_MODEL.search(clues)):
        cause, fix = "fatal", f"Check the model's name, and that {model.base_url} is the right `base_url`."
    elif invalid and (advice := _about_parameter(error, clues, model)):
        cause, fix = "fatal", advice
    elif meant == 503 and "routing requirements" in clues:
        cause, fix = "fatal", "Loosen `provider` in the model's `params`."
    message = f"{model.provider}/{model.name}: {_message(status, said, fix)}"
    return Failure(cause, message, wait_hint(headers, text), status < 300 or status in _GAVE_UP)


def _error(text: str) -> dict[str, Any]:
    try:
        body = load_json(text)
    except (ValueError, RecursionError):
        return {}
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body}


def _about_parameter(error: dict[str, Any], clues: str, model: Model) -> str | None:
    """The fix, if the error blames a part of the request that is the same for every input."""
    param = str(error.get("param") or "")
    if re.match(r"(messages|input)\b", param) or re.search(r"\bmessages[.\[]\d", clues):
        return None
    # Names such as `stop` and `n` are words too, and count only where they are set off as names.
    for name in () if param else (*model.params, "tools", "response_format", "output_config"):
        word = re.escape(name)
        if re.search(rf"\b{word}\b" if len(name) > 4 else rf"[`'\"]{word}[`'\"]|\s{word}:", clues):
            param = name
            break
    if param in ("max_tokens", "max_completion_tokens") and re.search(
        "unsupported|unrecognized|extra", clues
    ):
        other = "max_tokens" if param != "max_tokens" else "max_completion_tokens"
        return f"The server refuses `{param}`: set `providers.{model.provider}.cap_param: {other}`."
    if param.startswith("max_") and model.default_cap:
        return f"The server refuses the default `{param}`: set `max_tokens` in the model's `params`."
    if param:
        return f"The server refuses `{printable(param[:80])}`: change or remove it in the suite."
    return "Change or remove it in the suite." if re.search("unsupported_(parameter|value)", clues) else None
