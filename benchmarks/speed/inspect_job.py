"""The job as two Inspect tasks, one for each target. Runs in Inspect's own environment."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.model import GenerateConfig
from inspect_ai.scorer import includes, model_graded_qa


def quiz(system: str) -> Task:
    return Task(
        dataset=json_dataset("samples.jsonl", lambda row: Sample(row["input"], target="RIGHT", id=row["id"])),
        config=GenerateConfig(system_message=system),
        scorer=[includes(), model_graded_qa(model="openai-api/p/judge", grade_pattern=r'"score": (\d)')],
    )


@task
def old() -> Task:
    return quiz("accuracy=0.4")


@task
def new() -> Task:
    return quiz("accuracy=0.8")
