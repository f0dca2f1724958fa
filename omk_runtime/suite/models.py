"""A suite names models in five places, and each must be sealed, capped and priced in the same way."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from omk_runtime.errors import InputError, Key
from omk_runtime.plan.models import Model, SimulatedUser
from omk_runtime.plan.targets import ColumnTarget, ModelTarget, Target
from omk_runtime.providers import ProviderConfig, for_embeddings, price_of, seal_model
from omk_runtime.providers.prices import unbounded_parameter
from omk_runtime.suite.config import Config, JudgeConfig, ModelConfig
from omk_runtime.suite.readers.upstream import Note
from omk_runtime.suite.source import Source
from omk_runtime.targets.conversation import USER_INSTRUCTIONS
from omk_runtime.targets.nested import within
from omk_runtime.user_code.sources import seal_code
from omk_stats.records import digest


class SuiteModels:
    def __init__(self, config: Config, source: Source, root: Path, note: Note, *, capped: bool) -> None:
        self._config, self._source, self._root, self._note, self._capped = config, source, root, note, capped

    def judges(self) -> dict[str, Model]:
        models: dict[str, Model] = {}
        for index, given in enumerate(self._config.judges):
            judge = JudgeConfig(given) if isinstance(given, str) else given
            model = self.seal(("judges", index), judge.model, judge.params)
            with within("judges", index):
                check_digest(model)
            if model in models.values():
                self._note(
                    f"`{judge.model}` is a judge twice, and its agreement with itself is no second opinion"
                )
            models[f"{judge.model}#{index + 1}" if judge.model in models else judge.model] = model
        return models

    def structured(self, judges: Collection[str]) -> tuple[str, ...]:
        own = [None if isinstance(each, str) else each.structured for each in self._config.judges]
        chosen = [self._config.judging.structured if each is None else each for each in own]
        return tuple(name for name, is_structured in zip(judges, chosen, strict=False) if is_structured)

    def embeddings(self) -> Model | None:
        if (given := self._config.embeddings) is None:
            return None
        config = ModelConfig(given) if isinstance(given, str) else given
        model = self.seal(("embeddings",), config.model, config.params)
        with within("embeddings"):
            check_digest(model)
            return for_embeddings(model)

    def user(self) -> SimulatedUser | None:
        if (config := self._config.user) is None:
            return None
        model = self.seal(("user",), config.model, config.params)
        with within("user"):
            check_digest(model)
        return SimulatedUser(model, config.max_turns, USER_INSTRUCTIONS)

    def seal(self, key: Key, ref: str, params: dict[str, Any]) -> Model:
        budget = self._config.budget
        capped = self._capped or (budget.usd, budget.tokens) != (None, None)
        try:
            model = seal_model(ref, params, self._config.providers, capped=capped)
            if function := self._config.providers.get(model.provider, ProviderConfig()).python:
                with within("providers", model.provider, "python"):
                    code = seal_code(function, self._root)
                return replace(model, base_url=f"python:{code.ref}@{code.digest}")
            return model
        except InputError as error:
            if error.key[:1] != ("providers",):
                error.key = (*key, *(error.key or ("model",)))
            raise self._source.locate(error) from None

    def check_budget(
        self,
        targets: Mapping[str, Target],
        judges: dict[str, Model],
        embeddings: Model | None,
        user: SimulatedUser | None,
    ) -> None:
        if self._config.budget.usd is None:
            return
        priced: dict[Key, Model] = {("judges", at): model for at, model in enumerate(judges.values())}
        if embeddings:
            priced["embeddings",] = embeddings
        if user:
            priced["user",] = user.model
        for name, target in targets.items():
            if isinstance(target, ModelTarget):
                priced["targets", name, "model"] = target.model
            elif not isinstance(target, ColumnTarget) and self._config.targets[name].max_usd is None:
                cause = f"`budget.usd` cannot be kept, since an attempt of `{name}` could cost any amount"
                raise InputError(
                    cause, "give the target `max_usd`, the most that one attempt costs", key=("targets", name)
                )
        for key, model in priced.items():
            check_price(self._config, model, "`budget.usd` cannot be kept", key)
            if param := unbounded_parameter(model):
                cause = f"`budget.usd` cannot be kept, since with `{param}` a call could cost any amount"
                raise InputError(cause, "remove it, or limit the run with `budget.calls`", key=key)


def check_price(config: Config, model: Model, consequence: str, key: Key) -> None:
    if price_of(model, config.prices) is None:
        ref = f"{model.provider}/{model.name}"
        fix = f"add `prices: {{{ref}: {{input: 1, output: 4}}}}`, in USD per million tokens"
        raise InputError(f"{consequence}, since `{ref}` has no price", fix, key=key)


def check_digest(value: object) -> None:
    try:
        digest(value)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"this cannot be sealed: {error}", "use JSON data, with whole numbers below 2^53"
        ) from error
