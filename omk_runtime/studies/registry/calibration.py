"""A judge's agreement with people can be typed by anyone. So it is worked out again from the ratings."""

import msgspec

from omk_policy.studies.registry.tasks import RegisteredRubric
from omk_runtime.errors import InputError
from omk_runtime.runs.gold import Study
from omk_runtime.studies.registry.folder import Registry
from omk_runtime.suite.readers.files import read_text
from omk_stats.agreement import agreement_table

LEAST_ALPHA = 0.667  # below which Krippendorff (2004) draws no conclusion from ratings
FEWEST_RATED = 20


def studies(registry: Registry, rubric: RegisteredRubric) -> list[Study]:
    found = []
    for path in map(registry.path, rubric.calibration):
        try:
            study = msgspec.json.decode(read_text(path), type=Study)
            table = agreement_table(study.rows, study.scale, study.method)
        except (msgspec.DecodeError, ValueError) as error:
            fix = "write it with `omk gold RUN RATINGS --json`"
            raise InputError(f"is no study of a judge: {error}", fix, place=str(path)) from None
        found.append(msgspec.structs.replace(study, agreement=table))
    return found


def agreement(registry: Registry, rubric: RegisteredRubric) -> dict[str, float | None]:
    """Krippendorff's alpha, by the judges that a study was of. None if too few outputs were rated."""
    return {
        each.subject.get("judge", ""): each.agreement.alpha.value
        if each.agreement.pairs >= FEWEST_RATED
        else None
        for each in studies(registry, rubric)
    }


def is_calibrated(registry: Registry, rubric: RegisteredRubric | None, judges: list[str]) -> bool:
    """Whether each judge, or their panel as a whole, agrees well enough with people."""
    found = agreement(registry, rubric) if rubric and judges else {}
    good = {name for name, alpha in found.items() if alpha is not None and alpha >= LEAST_ALPHA}
    return {*judges} <= good or ", ".join(judges) in good
