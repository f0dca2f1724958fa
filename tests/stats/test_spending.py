"""The critical values of a sequential run, against scipy's multivariate normal."""

import numpy as np
import pytest
from scipy import stats

from omk_stats.spending import boundaries, chance_of_crossing


def ever_crossing(found):
    units, criticals = np.array(found).T
    correlation = np.sqrt(np.minimum.outer(units, units) / np.maximum.outer(units, units))
    normal = stats.multivariate_normal(cov=correlation, seed=0, maxpts=100_000, abseps=1e-7)
    return 1 - normal.cdf(criticals)


def test_the_usual_level():
    criticals = 4.056, 3.567, 3.264, 3.030, 2.833, 2.660, 2.503, 2.358, 2.222, 2.093
    assert boundaries(100, 0.025) == tuple(zip(range(10, 101, 10), criticals, strict=True))


@pytest.mark.parametrize("level", [0.025, 0.0025, 0.2])
@pytest.mark.parametrize("tenths", [2, 5, 10])
def test_the_level_is_spent_as_the_cube_of_the_share(level, tenths):
    assert ever_crossing(boundaries(100, level)[:tenths]) == pytest.approx(
        level * (tenths / 10) ** 3, rel=0.02
    )


def test_early_analyses_share_a_tenth_of_the_level():
    found = boundaries(1319, 0.025)
    assert found[:6] == (*((units, 3.291) for units in (26, 39, 59, 88, 132)), (264, 3.595))
    assert found[-1] == (1319, 2.139)
    assert 0.0225 < ever_crossing(found) < 0.025


@pytest.mark.parametrize("planned", [1, 2, 9, 15, 199, 200, 205, 10**6])
def test_analyses_rise_to_the_planned_size(planned):
    units = [each.units for each in boundaries(planned, 0.025)]
    assert units == sorted(set(units)) and units[0] >= 1 and units[-1] == planned
    assert boundaries(planned, 0.025)[-1].critical == (2.093 if planned < 200 else 2.139)


def test_the_chance_of_crossing_is_that_of_a_walk_whose_drift_is_estimated():
    rng, z, share = np.random.default_rng(0), 1.2, 0.4
    drift = rng.normal(z / share**0.5, share**-0.5, 200_000)
    end = z * share**0.5 + rng.normal(drift * (1 - share), (1 - share) ** 0.5)
    assert chance_of_crossing(z, share, 2.093) == pytest.approx((end > 2.093).mean(), abs=0.004)
