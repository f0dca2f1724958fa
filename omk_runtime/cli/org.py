from importlib import import_module
from typing import Any

import click

from omk_runtime.errors import InputError


class _Org(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        self.commands = import_module("omk_runtime.cli.vault").org.commands  # too heavy for `omk --help`
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from omk_policy.studies.registry.lifecycle import Refused

        try:
            return super().invoke(ctx)
        except Refused as refusal:
            raise InputError(*refusal.args) from None


command = _Org("org", help="Hidden evaluation: a vault that gives a proposer one signed bit, and no more.")
