"""Human ratings, paired with a judge's: those of a stored run, or another column of the same table."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from omk_policy.release import Choices, Policy
from omk_runtime.errors import InputError, suggest
from omk_runtime.metrics.scores import HIGHEST, LOWEST, CompositeScorer
from omk_runtime.store.runfile import RunFile
from omk_runtime.suite import Row, read_gold, read_rows
from omk_runtime.suite.values import as_text
from omk_stats.agreement import AgreementTable, Method, Pair, Scale, agreement_table
from omk_stats.numbers import fixed, mean
from omk_stats.records import Record, fingerprint

JUDGE_SCALE = LOWEST, HIGHEST
UNRATED, OFF_SCALE = "gold-rating-unavailable", "rating-off-scale"
BLANKS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_SIGNS = str.maketrans("−．，", "-.,")


class Sheet(NamedTuple):
    """A file of ratings, and how to read it. Columns go by `column_name`."""

    path: Path
    humans: Sequence[str]
    judge: str | None
    where: Mapping[str, Collection[str]]  # the values to keep, case-folded
    scale: Scale | None
    drop_off_scale: bool


class Study(Record, frozen=True):
    subject: dict[str, str]  # what was compared
    scale: Scale
    method: Method
    agreement: AgreementTable
    rows: list[Pair]


def _method(policy: Policy) -> Method:
    expected: Literal["fixed-expected", "recomputed"] = (
        "fixed-expected" if policy.rfc_tables else "recomputed"
    )
    return Method(policy.alpha, policy.resamples, policy.seed, policy.clusters, expected)


def from_table(sheet: Sheet) -> Study:
    method = Method(Choices().alpha, 10_000, Choices().seed, clusters=True, agreement_interval="recomputed")
    pairs = [_pair(row, cell(row, "id", "sample_id") or row.place, sheet) for row in rows_of(sheet)]
    subject = {"judge": sheet.judge or "", "human": ", ".join(sheet.humans)}
    scale = sheet.scale or JUDGE_SCALE
    return Study(subject, scale, method, agreement_table(pairs, scale, method), pairs)


def is_gold(path: Path) -> bool:
    """Whether it is an oh-my-knowledge gold folder, or one of its files."""
    return path.is_dir() or (
        path.suffix.lower() in (".yaml", ".yml") and b"annotations:" in path.read_bytes()
    )


def from_run(run: RunFile, sheet: Sheet, target: str | None, dimension: str | None) -> Study:
    design, method, path = run.plan.design, _method(run.plan.policy), sheet.path
    names = {each.id for scheme in design.schemes for each in scheme.dimensions}
    if not names:
        raise InputError(
            "no judge scored a rubric in this run", "name a run with a `rubric`", place=str(run.path)
        )
    conclusion = run.conclusion()
    if conclusion is None or conclusion.analysis.error:
        raise InputError("this run has no table of judge scores", "`omk resume` it", place=str(run.path))
    parents = [node for node in conclusion.analysis.nodes if node.name == "dimension-table"]

    if is_gold(path):
        gold, rows = read_gold(path), []
        if sheet.scale or sheet.where:
            raise InputError("--scale and --where are for tables", "set `scale` in the gold `metadata`")
        ratings = {name: Pair(name, each.score, None) for name, each in gold.ratings.items()}
        low, high, human = *gold.scale, gold.annotator or path.name
        if low == high:
            raise InputError("the scale has one value", "set `max` above `min`", place=str(path))
    else:
        rows, ratings = list(rows_of(sheet)), {}
        low, high, human = *(sheet.scale or JUDGE_SCALE), ", ".join(sheet.humans)
    only = design.targets[0] if len(design.targets) == 1 else None
    target, rows = _narrow(rows, "target", target or only, design.targets)
    dimension, rows = _narrow(rows, "dimension", dimension, names)
    if rows and not any(cell(row, "id", "sample_id") for row in rows):
        fix = "add an `id` column; a sheet from --draw needs its `row` column, as it was written"
        raise InputError("no row says what it rates", fix, place=str(path))
    if target is None:
        raise InputError("whose outputs were rated?", f"give --target, one of: {', '.join(design.targets)}")
    for row in rows:
        if not (name := cell(row, "id", "sample_id")):
            raise InputError(
                "this row has no `id`", "give the id of the sample that it rates", place=row.place
            )
        if name in ratings:
            fix = "give each rater a column and name each with --human, or pick rows with --where"
            raise InputError(f"`{name}` is rated twice", fix, place=row.place)
        ratings[name] = _pair(row, name, sheet)
    if not any(entry.id in ratings for entry in design.samples):
        fix = f"use the run's ids, such as `{design.samples[0].id}`"
        raise InputError(f"no rating is of an output of {target} in this run", fix, place=str(path))

    judged: dict[str, dict[int, tuple[float | None, str]]] = {}
    scorer, schemes = CompositeScorer(design), {each.id: each.scheme for each in design.samples}
    for graded in (each.graded for each in run.graded() if each.graded.target == target):
        tables, _ = scorer.rows(schemes[graded.sample], graded.readings)
        scores = [(row.consensus, fingerprint(row)) for row in tables.ensemble if row.dimension == dimension]
        if tables.dimension and not dimension:
            scores = [(tables.dimension.score, fingerprint(tables.dimension))]
        if scores:
            judged.setdefault(graded.sample, {})[graded.trial] = scores[0]
    pairs = []
    for entry in design.samples:
        rated = ratings.pop(entry.id, Pair(entry.id, None, None, UNRATED))
        trials = [each for _, each in sorted(judged.get(entry.id, {}).items())]
        seen, score = [value for value, _ in trials if value is not None], rated.gold
        score = None if score is None else _rescaled(score, low, high)
        lost = None if seen else "dimension-unobserved" if trials else "dimension-group-unavailable"
        judge, sources = fixed(mean(seen), 2) if seen else None, tuple(source for _, source in trials)
        pairs.append(Pair(entry.id, score, judge, rated.reason or lost, entry.cluster, sources))
    pairs += [Pair(name, None, None, "sample-not-in-run") for name in sorted(ratings)]
    subject = {"run": run.origin.id, "target": target, "dimension": dimension or "all"}
    subject |= {"judge": ", ".join(design.judges), "human": human}
    if (low, high) != JUDGE_SCALE:
        subject["rescaled"] = f"from {low:g} to {high:g}"
    return Study(subject, JUDGE_SCALE, method, agreement_table(pairs, JUDGE_SCALE, method, parents), pairs)


def rating(row: Row, name: str, sheet: Sheet) -> float | None:
    """The mean of the row's raters, on the judge's scale."""
    gold = _pair(row, name, sheet).gold
    return None if gold is None else _rescaled(gold, *(sheet.scale or JUDGE_SCALE))


def _rescaled(score: float, low: float, high: float) -> float:
    return score if (low, high) == JUDGE_SCALE else LOWEST + (score - low) / (high - low) * (HIGHEST - LOWEST)


def _narrow(
    rows: list[Row], column: str, given: str | None, known: Collection[str]
) -> tuple[str | None, list[Row]]:
    """The target or dimension that was given, or else the only one that the rows name; and its rows."""
    named = {cell(row, column) for row in rows} - {""}
    if not given and len(named) > 1:
        raise InputError(
            f"the ratings are of several {column}s", f"give --{column}: {', '.join(sorted(named))}"
        )
    if (name := given or min(named, default=None)) and name not in known:
        raise InputError(f"the run has no {column} `{name}`", suggest(name, known))
    return name, [row for row in rows if cell(row, column) in ("", name)]


def rows_of(sheet: Sheet) -> Iterator[Row]:
    wanted, columns, found = [*sheet.humans, *filter(None, [sheet.judge]), *sheet.where], set[str](), False
    for row in read_rows(sheet.path, ["id", "sample_id", "row", *wanted]):
        columns.update(row.fields)
        if all(cell(row, column).casefold() in values for column, values in sheet.where.items()):
            found = True
            yield row
    if absent := [column for column in wanted if column not in columns]:
        fix = f"{suggest(absent[0], columns)} (--human and --judge name the columns of ratings)"
        raise InputError(f"there is no column `{absent[0]}`", fix, place=str(sheet.path))
    if not found:
        raise InputError("no row fits --where", "check the spelling of its values", place=str(sheet.path))


def _pair(row: Row, name: str, sheet: Sheet) -> Pair:
    low, high = sheet.scale or JUDGE_SCALE
    cells = {column: _number(row, column) for column in (*sheet.humans, *filter(None, [sheet.judge]))}
    for column, value in cells.items():
        if value is not None and not low <= value <= high:
            if sheet.drop_off_scale:
                return Pair(name, None, None, OFF_SCALE)
            drop = "" if "row" in row.fields else " leave such rows out with --drop-off-scale,"
            fix = f"correct it,{drop} or give the true --scale MIN MAX"
            raise InputError(f"`{column}` is {value:g}, outside {low:g} to {high:g}", fix, place=row.place)
    rated = [value for column in sheet.humans if (value := cells[column]) is not None]
    judge = cells[sheet.judge] if sheet.judge else None
    if not rated:
        return Pair(name, None, judge, UNRATED)
    gold = min(max(mean(rated), min(rated)), max(rated))  # float noise must not carry it off the scale
    return Pair(name, gold, judge, "judge-rating-unavailable" if sheet.judge and judge is None else None)


def _number(row: Row, column: str) -> float | None:
    if (text := cell(row, column).translate(_SIGNS)).lower() in BLANKS:
        return None
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        fix = f"write {text.replace(',', '.')} or {text.replace(',', '')}"
        raise InputError(
            f"`{column}` is `{text}`, whose comma may mark decimals or thousands", fix, place=row.place
        )
    if not re.fullmatch(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?", text):
        fix = "write a number such as 4 or 3.5, or leave the cell empty"
        raise InputError(f"`{column}` is `{text[:40]}`, which is not a number", fix, place=row.place)
    return float(text.replace(",", "."))


def cell(row: Row, *columns: str) -> str:
    return next((as_text(row.fields[column]).strip() for column in columns if column in row.fields), "")
