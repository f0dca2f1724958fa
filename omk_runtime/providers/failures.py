"""An error may be the model's answer, one sample's failure, a passing fault, a rate limit or the run's end.

Servers disagree about which status means which, so `_RULES` sorts an error by what it says as well. The first
rule that fits decides, and the status alone decides the rest.
"""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

from omk_runtime.core.ports import Cause, Failure, Reply
from omk_runtime.plan.models import Model
from omk_runtime.text import load_json, printable

_QUOTED = 400  # characters of a server's message
_GAVE_UP = (502, 504, 524)  # a gateway that stopped waiting has not stopped the model, or its bill

_ANY, _INVALID = range(600), (400, 413, 422)
_ADD_CREDIT = "The account's credit or quota is spent: add credit, or raise its limit."
_DAY_IS_SPENT = "The day's quota is spent: go on when it is renewed."
_SHORTEN = "Shorten this input, or lower `max_tokens`."
_CHECK_MODEL = "Check the model's name, and that {url} is the right `base_url`."
_USE_PROFILE = "Name the model by an inference profile, which begins with `global.` or an area such as `us.`."
_NO_SCHEMAS = "Set `providers.{provider}.json_mode: true` to put the schema in the prompt."
_NO_MONEY = r"insufficient_quota|billing_|credit.balance|spend.limit|budget_exceeded|payment_required"
_AWS_DENIAL = "(accessdenied|unrecognizedclient|expiredtoken|invalidsignature|incompletesignature)exception"
_ONLY_STREAMS = re.compile(
    r"(?i)streaming is required|only supports? stream|must (have|set|use) \W?stream"
    r"|\bstream\W{0,2} must be (set to )?\W?true|for non-streaming calls"
)


class _Sorting(NamedTuple):
    statuses: Collection[int]
    pattern: str  # for the error's codes and its message, in lower case
    result: Cause | Literal["refused", "truncated", "bad-tool-call"]  # those three are the model's answer
    fix: str = ""
    codes_only: bool = False


_RULES = (
    _Sorting((402,), "in_flight_budget", "rate-limited"),  # OpenRouter's limit on calls that are open
    # A 429 is matched by its codes alone, since Gemini words a passing limit as OpenAI words a spent quota.
    _Sorting(_ANY, _NO_MONEY, "fatal", _ADD_CREDIT, codes_only=True),
    _Sorting(_INVALID, _NO_MONEY + "|reached your .{0,30}usage limit", "fatal", _ADD_CREDIT),
    _Sorting((429,), "request too large", "rejected", _SHORTEN),
    _Sorting((429,), r"per.?day|\bdaily\b", "fatal", _DAY_IS_SPENT),
    _Sorting(
        (400, 403, 422, 451, 500, 502),
        r"content_filter(?!_error)|content.policy|(bio|cyber)_policy|policy_violation"
        r"|content filtering policy|invalid_prompt.*(flagged|policy|safety)|requires moderation"
        r"|content exists risk",
        "refused",
    ),
    _Sorting(_ANY, r"\brefusal\b", "refused", codes_only=True),
    _Sorting((400, 500, 502), "tool_use_failed|error parsing tool call", "bad-tool-call"),
    _Sorting((400, 502), "output limit was reached|max_tokens_exceeded", "truncated"),
    _Sorting(
        _ANY,
        "context_length_exceeded|token_limit_exceeded|string_too_long|payload_too_large",
        "rejected",
        _SHORTEN,
        codes_only=True,
    ),
    _Sorting(
        _INVALID,
        r"context.(length|size|window|limit)|prompt is too long|input.{0,30}(too long|exceeds)"
        r"|string_above_max|maximum model length|request too large",
        "rejected",
        _SHORTEN,
    ),
    _Sorting(
        (*_INVALID, 404, 500),
        r"(image|image_url|file|pdf|document)s?`?( inputs?| content)? (is|are) (not|only) supported"
        r"|(not|n't|endpoints found that) support.{0,20}(image|vision|pdf|file|document|multimodal)"
        r"|not a multimodal|unsupported content\[\]\.type|unknown variant `(image_url|file)`",
        "fatal",
        "This model cannot take the samples' attachments: use one that reads images and PDFs.",
    ),
    _Sorting((401,), "", "fatal", "{key}"),
    # Bedrock's and Vertex's.
    _Sorting((400, 403), _AWS_DENIAL, "fatal", "{key}", codes_only=True),
    _Sorting((400,), "on-demand throughput isn.t supported", "fatal", _USE_PROFILE),
    _Sorting((400,), "model identifier is invalid|not servable in region", "fatal", _CHECK_MODEL),
    _Sorting((400,), "(not|n't) support.{0,20}(outputconfig|textformat)", "fatal", _NO_SCHEMAS),
    _Sorting((400,), "model doesn't support", "fatal", "Remove that from the suite, or use another model."),
    _Sorting((424,), "modelerror|modelstreamerror", "transient", codes_only=True),
    _Sorting(
        (*_INVALID, 403),
        r"api.key.{0,12}(not valid|invalid|expired)|(invalid|incorrect|a valid).api.key",
        "fatal",
        "{key}",
    ),
    _Sorting((404,), "", "fatal", _CHECK_MODEL),
    _Sorting(
        (*_INVALID, 403),
        r"model.{0,80}(not.found|not.exist)|(invalid|unknown|not a valid|no such) model|deploymentnotfound",
        "fatal",
        _CHECK_MODEL,
    ),
    _Sorting((503,), "routing requirements", "fatal", "Loosen `provider` in the model's `params`."),
)

# What an error inside a 200 would have had as its status. Any other is taken for the server's fault.
_STATUS_OF = {
    **dict.fromkeys(("rate_limit_exceeded", "rate_limit_error", "throttlingException"), 429),
    "validationException": 400,
    **dict.fromkeys(("invalid_api_key", "authentication_error", "authentication"), 401),
    **dict.fromkeys(
        ("invalid_request_error", "invalid_request", "invalid_prompt", "unprocessable", "invalid_image"), 400
    ),
    "permission_denied": 403,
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


def demands_stream(status: int, text: str) -> bool:
    """Whether the server refuses a plain call only for not being streamed."""
    return status in _INVALID and bool(_ONLY_STREAMS.search(text[:_QUOTED]))


def by_status(status: int, headers: Mapping[str, str], text: str, setting: str) -> Failure:
    """Sort any server's error. `text` must be scrubbed; `setting` names the server in the suite."""
    cause, fix = _meaning(status, headers, setting)
    return Failure(cause, _message(status, text, fix), wait_hint(headers, text), status in _GAVE_UP)


def from_provider(
    status: int, headers: Mapping[str, str], text: str, model: Model, key_fix: str
) -> Failure | Reply:
    """Sort a model provider's error, which says more than its status. `text` must be scrubbed."""
    error = _error(text)
    said, codes = _said(error, text), _codes(error)
    codes += filter(None, [headers.get("x-amzn-errortype", "").partition(":")[0]])
    named, clues = " ".join(codes).lower(), " ".join([*codes, said[:_QUOTED]]).lower()
    meant = status if status >= 300 else _meant_status(codes)
    cause, fix = _meaning(meant, headers, f"providers.{model.provider}")
    for rule in _RULES:
        if meant in rule.statuses and re.search(rule.pattern, named if rule.codes_only else clues):
            if rule.result == "refused" or rule.result == "truncated" or rule.result == "bad-tool-call":
                written = error.get("failed_generation")
                reason = " ".join([*codes, *said[:_QUOTED].split()])
                return Reply(written if isinstance(written, str) else "", rule.result, reason=reason)
            cause = rule.result
            fix = rule.fix.format(key=key_fix, url=model.base_url, provider=model.provider)
            break
    else:
        if cause == "rejected" and meant < 500:
            cause, fix = _about_parameter(error, clues, model)
        elif meant == 403 and cause == "denied":
            fix = f"A firewall or a filter may block this input. If all are refused: {key_fix}"
    if fix == _DAY_IS_SPENT and (wait_hint(headers) or math.inf) <= 60:  # a day that rolls on frees calls
        cause, fix = "rate-limited", ""
    message = f"{model.provider}/{model.name}: {_message(status, said, fix)}"
    return Failure(cause, message, wait_hint(headers, text), status < 300 or status in _GAVE_UP)


def _meaning(status: int, headers: Mapping[str, str], setting: str) -> tuple[Cause, str]:
    retry = headers.get("x-should-retry")
    if status == 429:
        return ("fatal", "The server says not to try again.") if retry == "false" else ("rate-limited", "")
    if retry == "true" or (retry != "false" and (status in (408, 409) or status >= 500)):
        return "transient", ""
    if status < 400:
        fix = f"omk follows no redirect, since the key would go along: correct the URL of `{setting}`."
        return "fatal", fix
    known: dict[int, tuple[Cause, str]] = {
        401: ("fatal", f"Check the key of `{setting}`, and what it may use."),
        402: ("fatal", _ADD_CREDIT),
        403: (
            "denied",
            f"A firewall may block this input. If all are refused, check the key of `{setting}`.",
        ),
        404: ("denied", f"Check the URL of `{setting}`."),
        405: ("fatal", f"Check the URL of `{setting}`."),
        407: ("fatal", f"Check the user and password in HTTP_PROXY or `{setting}.proxy`."),
    }
    return known.get(status, ("rejected", ""))


def _message(status: int, said: str, fix: str) -> str:
    said = printable(" ".join(said[:_QUOTED].split())).rstrip(".") or "no message"
    return f"HTTP {status}: {said}. {fix}".rstrip()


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


def _metadata(error: dict[str, Any]) -> dict[str, Any]:
    """Where OpenRouter says what its own message, "Provider returned error", does not."""
    metadata = error.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _said(error: dict[str, Any], text: str) -> str:
    metadata = _metadata(error)
    parts = (
        error.get("message") or error.get("Message") or text,
        metadata.get("error_type"),
        metadata.get("raw"),
    )
    return ": ".join(str(part)[:_QUOTED] for part in parts if part)


def _codes(error: dict[str, Any]) -> list[str]:
    metadata, details = _metadata(error), error.get("details")
    found = [error.get("code"), error.get("type"), metadata.get("error_type"), metadata.get("reason")]
    if isinstance(details, dict):
        found.append(details.get("error_code"))
    found += re.findall(r"'quotaId': '([\w-]+)'", str(details))  # Gemini
    return [str(code)[:100] for code in found if code]


def _meant_status(codes: list[str]) -> int:
    numbers = (int(code) for code in codes if re.fullmatch(r"[45]\d\d", code))
    return next(numbers, None) or next(filter(None, map(_STATUS_OF.get, codes)), 500)


def _about_parameter(error: dict[str, Any], clues: str, model: Model) -> tuple[Cause, str]:
    """An error may blame a part of the request that is the same for every input.

    The output cap and the tools may be wrong for one input alone, so there the run stops only if all fail.
    """
    param = str(error.get("param") or "")
    if re.match(r"(messages|input|prompt)\b", param) or re.search(r"\bmessages[.\[]\d", clues):
        return "rejected", ""
    unsupported = re.search("unsupported|unrecognized|not supported|extra", clues)
    # Names such as `stop` and `n` are words too, and count only where they are set off as names.
    for name in () if param else (*model.params, "tools", "response_format", "output_config"):
        word = re.escape(name)
        if re.search(rf"\b{word}\b" if len(name) > 4 else rf"[`'\"]{word}[`'\"]|\s{word}:", clues):
            param = name
            break
    cause: Cause = "denied" if param.startswith(("max_", "tools")) and not unsupported else "fatal"
    if param in ("max_tokens", "max_completion_tokens") and unsupported:
        other = "max_tokens" if param != "max_tokens" else "max_completion_tokens"
        return cause, f"The server refuses `{param}`: set `providers.{model.provider}.cap_param: {other}`."
    if param.startswith("max_") and model.default_cap:
        return cause, f"The server refuses the default `{param}`: set `max_tokens` in the model's `params`."
    if param:
        return cause, f"The server refuses `{printable(param[:80])}`: change or remove it in the suite."
    if re.search("unsupported_(parameter|value)", clues):
        return cause, "Change or remove it in the suite."
    return "rejected", ""
