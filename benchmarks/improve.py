"""How often `omk holdout` and `omk improve` confirm a prompt, where the truth is known.

Both commands run whole. Only the provider is replaced, by a scripted one in this process. It is right on half
of the rows, with new luck for each prompt. One proposal, at a random place, is better by `--gain`.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from contextlib import chdir
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from omk_runtime.cli import omk
from omk_runtime.core.ports import Reply, Server, Spend
from omk_runtime.providers import port_name

SUITE = {
    "dataset": "rows.json",
    "providers": {"scripted": {"base_url": "http://127.0.0.1:1/v1"}},
    "targets": {"old": {"model": "scripted/quiz", "system": "Answer."}},
    "assertions": [{"name": "correct", "type": "contains", "value": "RIGHT"}],
}


@dataclass
class ScriptedModel:
    seed: int
    gain: float
    better: int  # the number of the proposal that has the gain
    proposed: int = 0
    server = Server("scripted")
    runs_code = False

    def reply(self, request):
        if request["model"] == "writer":
            self.proposed += 1
            return f"Answer in style {self.proposed}."
        system, question = (message["content"] for message in request["messages"])
        chance = 0.5 + (self.gain if system == f"Answer in style {self.better}." else 0)
        luck = blake2b(f"{self.seed} {system} {question}".encode(), digest_size=4).digest()
        return "RIGHT" if int.from_bytes(luck) / 2**32 < chance else "WRONG"

    def worst_case(self, request):
        return Spend(1)

    async def acquire(self, request):
        return Answered(self.reply(json.loads(request)))

    async def aclose(self):
        pass


@dataclass
class Answered:
    text: str

    async def call(self):
        return Reply(self.text)

    async def release(self):
        pass


def improve(seed, samples, gain, proposals):
    """What `omk improve --json` prints."""
    draw = random.Random(seed)
    model = ScriptedModel(seed, gain, draw.randint(1, proposals))
    rows = [{"input": "".join(draw.choices("abcdefghijklmnop", k=12))} for _ in range(samples)]
    suite = SUITE | {"seed": seed, "improve": {"proposer": "scripted/writer", "proposals": proposals}}

    def open_ports(suite, only_checks):
        return {port_name(each): model for each in suite.models}

    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch("omk_runtime.runs.binding.open_ports", open_ports),
    ):
        Path("rows.json").write_text(json.dumps(rows))
        Path("omk.yaml").write_text(json.dumps(suite))
        CliRunner().invoke(omk, ["holdout"])
        done = CliRunner().invoke(omk, ["improve", "--json"])
    assert done.exit_code in (0, 1), done.output
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gain", type=float, default=0.0, help="as a share: 0.15 is 15 points")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--samples", type=int, default=600)
    parser.add_argument("--proposals", type=int, default=5)
    given, total = parser.parse_args(), Counter()
    print("seeds  search claimed a gain  confirmed  mean apparent gain  mean held-out gain")
    for seed in range(1, given.seeds + 1):
        result = improve(seed, given.samples, given.gain, given.proposals)
        if best := result["search"]["best"]:
            total.update(claimed=1, confirmed=int(result["decision"]["passed"]))
            total.update(apparent=best["change"], held=result["comparisons"][0]["estimate"])
        if seed % 10 == 0 or seed == given.seeds:
            apparent, held = (100 * total[key] / max(total["claimed"], 1) for key in ("apparent", "held"))
            shares = f"{total['claimed'] / seed:21.1%}  {total['confirmed'] / seed:9.1%}"
            print(f"{seed:5}  {shares}  {apparent:+14.1f} pts  {held:+14.1f} pts", flush=True)


if __name__ == "__main__":
    main()
