import math

import numpy as np
import pytest

from omk_stats.prediction import corrected


def scripted(slope):
    judge = (np.arange(90) * 7 % 11 - 4) / 3
    return slope * judge[:25] + (np.arange(25) * 5 % 7 - 3) / 4, judge[:25], judge[25:]


# From ppi-python 0.2.3 on `scripted(slope)`: ppi_mean_pointestimate, and ppi_mean_ci at alpha 0.05.
@pytest.mark.parametrize(
    ("slope", "estimate", "low", "high"),
    [
        (0.7, 0.1879359666, -0.0386176066, 0.4144895397),
        (2, 0.5802564103, 0.0982187263, 1.0622940942),
        (-1, -0.2966666667, -0.8020587501, 0.2087254167),
    ],
)
def test_the_estimator_equals_an_independent_one(slope, estimate, low, high):
    values = corrected(*scripted(slope)).values
    assert values.mean() == pytest.approx(estimate, abs=1e-9)
    # That package takes the predictions' variance from the unmeasured units alone.
    assert 1.959964 * values.std() / 5 == pytest.approx((high - low) / 2, rel=0.01)


def test_the_values_are_the_errors_stretched_to_the_whole_variance():
    y, f, others = scripted(0.7)
    variance = np.var([*f, *others], ddof=1)
    weight = np.cov(y, f, ddof=0)[0, 1] / ((1 + 25 / 65) * variance)
    e = y - weight * f
    stretch = math.sqrt(1 + 25 * weight**2 * variance / (65 * e.var()))
    found = corrected(y, f, others)
    assert found.values == pytest.approx(weight * others.mean() + e.mean() + (e - e.mean()) * stretch)
    assert (found.weight, found.correlation) == pytest.approx((weight, np.corrcoef(y, f)[0, 1]))


@pytest.mark.parametrize("predictions", [(np.ones(25), np.ones(65)), (scripted(1)[1], np.zeros(0))])
def test_predictions_that_add_nothing_leave_the_measurements_alone(predictions):
    measured = scripted(1)[0]
    found = corrected(measured, *predictions)
    assert (found.values.tolist(), found.weight) == (measured.tolist(), 0)
