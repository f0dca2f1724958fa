"""A look's verdict is only as good as its rows are fresh, so it says what came before it."""

from collections.abc import Iterator

from omk_policy.release import Registration
from omk_runtime.report import figures
from omk_runtime.runs.result import Result


def standing(epoch: Registration) -> Iterator[str]:
    if epoch.on_trust:
        yield (
            f"This is look {epoch.look} of {epoch.looks} at the held-out rows. They are held out on trust: "
            "omk keeps them from other runs, and anyone can read the dataset."
        )
        yield f"{figures.count(epoch.open_runs, 'stored run')} on the open rows came before it."
    elif epoch.looks > 1:
        yield f"This is look {epoch.look} of {epoch.looks}."
    tries = [
        figures.count(number, noun)
        for number, noun in ((epoch.earlier_runs, "earlier run"), (epoch.earlier_looks, "other look"))
        if number
    ]
    if tries:
        yield (
            f"These rows are not fresh: {figures.joined(tries)} had some of them. A treatment that was "
            "chosen with those results in view tends to look better than it is."
        )


def after_confirmation(result: Result, epoch: Registration) -> str | None:
    """The next step, where that of a plain run would send the reader to the held-out samples."""
    if result.failed_before_any_treatment:
        return (
            "Mend what failed, and give the command again. No treatment was scored, so it is the same look."
        )
    if result.status == "budget-exhausted":
        return "Raise the budget, and give the same command again. It is still the same look."
    if result.passed or result.status != "completed" or "human-ratings-pending" in result.decision.reasons:
        return None
    if result.verdict is None:
        return "Give the same command again, to call for what is missing. It is still the same look."
    if epoch.look < epoch.looks:
        left = figures.count(epoch.looks - epoch.look, "look")
        return f"Go on with the open rows. The held-out ones have {left} left."
    return "The held-out rows are spent. Return them with `omk holdout --release`, and add fresh ones."
