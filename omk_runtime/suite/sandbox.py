"""Jinja's sandbox keeps a template away from Python, but lets it run for ever and print Python's objects.

This one also counts a template's steps and the size of what it builds. And `order.items` is the data under
that key, where Jinja would give the method of that name.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from omk_runtime.errors import InputError
from omk_runtime.suite.readers.files import MAX_ROW
from omk_runtime.suite.template_values import from_json, to_json, to_text

MAX_STEPS = 1_000_000  # passes of loops, calls, and numbers in ranges, in filling in one template once
_MAX_BITS = 100_000  # of a number that a template works out
_STEPS = "steps so far"  # no template can name this variable
_CALLED = "()"  # marks an attribute that the template calls, and so means as a method


class BoundedTemplate:
    def __init__(self, template: Template) -> None:
        self._template = template

    def text(self, values: Mapping[str, Any]) -> str:
        pieces, size = [], 0
        for piece in self._template.generate({**values, _STEPS: [0]}):
            size += len(piece)
            _check_size(size)
            pieces.append(piece)
        return "".join(pieces)

    def value(self, values: Mapping[str, Any]) -> Any:
        """What the template assigns to `value`."""
        return vars(self._template.make_module({**values, _STEPS: [0]}))["value"]


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**"})

    def __init__(self, as_text: Callable[[Any], str], **options: Any) -> None:
        """`as_text` gives a value as it is printed."""

        def printed(value: Any) -> str:
            text = as_text(value)
            _check_size(len(text))
            return text

        super().__init__(finalize=printed, keep_trailing_newline=True, **options)
        self.globals = {"range": self.globals["range"]}
        del self.filters["random"]  # a plan must seal alike each time
        self.filters |= {"string": printed, "counted": _counted}

    def bounded(self, tree: nodes.Template) -> BoundedTemplate:
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = _filtered(loop.iter, "counted")
        for joined in list(tree.find_all(nodes.Concat)):
            joined.nodes = [_filtered(part, "string") for part in joined.nodes]
        for call in tree.find_all(nodes.Call):
            if isinstance(call.node, nodes.Getattr):
                call.node.attr += _CALLED
        return BoundedTemplate(self.from_string(tree.set_environment(self)))  # type: ignore[arg-type]

    def getattr(self, obj: Any, attribute: str) -> Any:
        if attribute.endswith(_CALLED):
            return super().getattr(obj, attribute.removesuffix(_CALLED))
        return self.getitem(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(obj, dict | list | str):
            return super().getitem(obj, argument)
        try:
            return obj[argument]
        except (LookupError, TypeError):
            return self.undefined(f"there is no `{argument}` in `{to_text(obj)[:60]}`")

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _spend(context, 1)
        result = super().call(context, function, *args, **kwargs)
        if isinstance(result, range):
            _spend(context, len(result))
        return result

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > _MAX_BITS:
                raise OverflowError("the number is too large")
        elif operator == "*":
            _check_size(_extent(left) * _extent(right))
        elif operator == "+" and isinstance(left, str | list):
            _check_size(_extent(left) + _extent(right))
        return super().call_binop(context, operator, left, right)


@cache
def for_rows() -> Sandbox:
    # In a prompt, `{#` is likelier to be Markdown or a shell script than a comment.
    jinja = Sandbox(to_text, undefined=StrictUndefined, comment_start_string="{#\0")
    jinja.filters |= {"tojson": to_json, "fromjson": from_json}
    jinja.filters["regex_escape"] = lambda value: re.escape(to_text(value))
    return jinja


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _extent(operand: Any) -> int:
    """The length of a text or list, or the number of times that one is repeated."""
    if isinstance(operand, str | list | tuple):
        return len(operand)
    return operand if isinstance(operand, int) else 0


def _check_size(size: int) -> None:
    if size > MAX_ROW:
        raise InputError(f"the template builds more than the limit of {MAX_ROW:,} characters", "shorten it")


@pass_context
def _counted(context: Context, items: Iterable[Any]) -> list[Any]:
    listed = list(items)
    _spend(context, len(listed))
    return listed


def _spend(context: Context, steps: int) -> None:
    spent = context[_STEPS]
    spent[0] += steps
    if spent[0] > MAX_STEPS:
        cause = f"the template takes more than the limit of {MAX_STEPS:,} steps"
        raise InputError(cause, "shorten its loops, or nest fewer of them")
