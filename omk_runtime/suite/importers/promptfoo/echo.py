"""promptfoo's `echo` provider, as a target. `omk import promptfoo` copies this file beside the suite."""


def echo(input: object, prompt: str) -> str:
    return prompt
