"""A mean that is measured on a few random units, and predicted on all of them.

Predictions alone may be biased, and the few measurements alone are noisy. Prediction-powered inference with
power tuning (Angelopoulos, Duchi and Zrnic, arXiv:2311.01453) subtracts the bias that the measured units
show. A poor predictor then costs width, and never coverage.
"""

import math
from typing import NamedTuple

import numpy as np

from omk_stats.score_test import Floats

FLAT = 1e-12  # a variance below this is float noise


class Corrected(NamedTuple):
    values: Floats  # one for each measured unit. Their mean is the estimate, and their spread is its error
    weight: float  # of the predictions, from 0 to 1
    correlation: float | None  # of the predictions with the measurements


def corrected(measured: Floats, predicted: Floats, others: Floats) -> Corrected:
    """`predicted` is for the same units as `measured`, and `others` is for all the rest."""
    n, rest = len(measured), len(others)
    covariance = float(((measured - measured.mean()) * (predicted - predicted.mean())).mean())
    variances = float(measured.var()), float(predicted.var())
    correlation = covariance / math.sqrt(math.prod(variances)) if min(variances) > FLAT else None
    variance = float(np.concatenate((predicted, others)).var(ddof=1)) if rest else 0.0
    if variance < FLAT:
        return Corrected(measured, 0.0, correlation)
    weight = min(max(covariance / ((1 + n / rest) * variance), 0.0), 1.0)
    errors = measured - weight * predicted
    estimate = float(errors.mean() + weight * others.mean())
    wanted = float(errors.var()) + n * weight * weight * variance / rest
    shape = errors if errors.var() > FLAT else measured  # a perfect predictor leaves no errors to stretch
    stretch = math.sqrt(wanted / shape.var()) if shape.var() > FLAT else 0.0
    return Corrected(estimate + (shape - shape.mean()) * stretch, weight, correlation)
