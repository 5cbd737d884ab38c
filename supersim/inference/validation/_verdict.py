"""What a validation concludes from its statistics, and how it says so."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from supersim.core import listed
from supersim.inference import _sentences
from supersim.inference.validation._residuals import SurveyStatistic
from supersim.inference.validation._statistics import SurveyStatistics
from supersim.surveys import Series

#: Fewer counts than the first are no evidence, and fewer than the second only if they fix the
#: level to within a factor of `_FOLD` either way. All three are chosen.
_FEWEST, _ENOUGH, _FOLD = 5, 8, 2
_MOST_SAID, _NOTABLE = 4, 0.02  # differences in a verdict, and the rarity that earns a place


def tabulated(statistics: Sequence[SurveyStatistic], level: float) -> pd.DataFrame:
    """A pattern that almost no world has, as a cycle of animals that died out, is missed."""
    values = np.column_stack([one.values for one in statistics])
    observed, simulated = values[-1], np.where(np.isfinite(values), values, np.nan)[:-1]
    tail, is_upper = (1 - level) / 2, np.array([one.is_upper for one in statistics])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # where none has any
        low, median, high, most = np.nanquantile(simulated, [tail, 0.5, 1 - tail, level], axis=0)
    low, high = np.where(is_upper, 0, low), np.where(is_upper, most, high)
    is_residual = np.array([one.wording.is_residual for one in statistics])
    slack = 1e-6 * abs(observed) + 1e-12
    cases = {
        "not in the data": ~np.isfinite(observed),
        "not in the model": np.isfinite(simulated).mean(axis=0) < 1 - level,
        "data unusual": is_residual & ((observed < low - slack) | (observed > high + slack)),
        "model too high": observed < low - slack,
        "model too low": observed > high + slack,
    }
    columns = {"observed": observed, "low": low, "median": median, "high": high}
    columns = {k: np.where(abs(v) < 1e-12 * (high - low), 0, v) for k, v in columns.items()}
    return pd.DataFrame(columns, pd.Index([one.name for one in statistics], name="pattern")).assign(
        unit=[one.unit for one in statistics],
        verdict=np.select(list(cases.values()), list(cases), "met"),
        fitted=[one.is_fitted for one in statistics],
    )


def differences(statistics: Sequence[SurveyStatistic], table: pd.DataFrame) -> dict[str, str]:
    return {
        one.name: _sentences.distance(one.wording, (one.values[:-1] < one.values[-1]).mean())
        if one.is_upper and one.wording.is_residual
        else _sentences.difference(one.wording, row)
        for one, row in zip(statistics, table.itertuples(), strict=True)
    }


def reached(
    statistics: SurveyStatistics, table: pd.DataFrame, p_values: np.ndarray, level: float
) -> tuple[str, str]:
    """The verdict, and its sentence. The last of the `p_values` is the data's."""
    name, p = statistics.design.model.name, f"p = {p_values[-1]:.3f}"
    if _is_rare(p_values[-1], level):
        return "rejected", f"{name} is rejected ({p})."
    if why := _lack_of_evidence(statistics, table, p_values, level):
        return "cannot tell", f"Cannot tell whether {name} is right ({p}): {why}."
    patterns = f"these {len(table)} patterns" if len(table) > 1 else "this one pattern"
    return "not rejected", f"{name} is not rejected on {patterns} ({p})."


def _lack_of_evidence(
    statistics: SurveyStatistics, table: pd.DataFrame, p_values: np.ndarray, level: float
) -> str:
    design = statistics.design
    if not _is_rare(1 / len(p_values), level):
        return f"{len(p_values) - 1} surveys are too few to reject any model. Run more worlds"
    if statistics.is_chosen and table["fitted"].all():
        return (
            "it was fitted to every pattern that was chosen, so none is a test. Add other "
            "patterns, or use other data"
        )
    if not np.isfinite(table["observed"]).any():
        return "the data show none of the patterns. Choose others"
    number, spent = sum(_informative(design.series[name]) for name in statistics.series), 0
    if table["fitted"].all():
        spent = sum(len(record["parameters"]) for record in design.model.fitted_to)
    means = _means(table)
    is_sharp = ((means["low"] > 0) & (means["high"] <= _FOLD**2 * means["low"])).any()
    if number - spent < (_FEWEST if is_sharp else _ENOUGH):
        counts = f"{number} count{'s' * (number != 1)}"
        fitted = f", and {spent} of its parameters were fitted to them" * bool(spent)
        return f"the data are too few to test it. They are worth only {counts}{fitted}. Add data"
    if not _is_rare(p_values.min(), level) and np.ptp(table[["low", "high"]], axis=1).any():
        return "these patterns have so few values that none would reject it. Choose others"
    return ""


def _means(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.index.str.startswith("mean(")]


def _is_rare(p_value: float, level: float) -> bool:
    return bool(p_value <= 1 - level + 1e-12)


def _informative(series: Series) -> int:
    """Its fixes or counts. Those that are nearly all zero say no more than the animals in them."""
    values = series.values[~np.isnan(series.values)]
    if series.is_tracks:
        return len(values) // 2
    are_animals = ((values >= 0) & (values == values.round())).all()
    return int(min(len(values), values.sum())) if are_animals else len(values)


def explained(
    statistics: Sequence[SurveyStatistic],
    table: pd.DataFrame,
    rarities: np.ndarray,
    level: float,
    verdict: str,
) -> list[str]:
    """The sentences that follow the verdict. `rarities` are those of the data's statistics."""
    said, is_missed = differences(statistics, table), (table["verdict"] != "met").to_numpy()
    aspects = listed(dict.fromkeys(one.wording.aspect for one in statistics))
    found = [
        f"The data lie within the {level:.0%} interval of {len(statistics[0].values) - 1:,} "
        f"simulated surveys on {(~is_missed).sum()} of {len(table)} patterns.",
        f"The test covers {aspects}.",
    ]
    is_lacking = table["observed"].isna().to_numpy()
    is_residual = np.array([one.wording.is_residual for one in statistics])
    order = np.lexsort((rarities, is_lacking, is_residual))
    if verdict == "rejected":
        # The rarest of each aspect, but not those that chance would give among so many.
        limit, firsts = max(_NOTABLE, rarities.min()), dict[str, str]()
        for one in (statistics[k] for k in order if rarities[k] <= limit):
            firsts.setdefault(one.wording.aspect, said[one.name])
        found += list(firsts.values())[:_MOST_SAID]
        if all((one.values[:-1] == one.values[0]).all() for one in statistics):
            found.insert(
                0,
                "Its surveys are all the same, so any difference from the data rejects it. Give "
                "it an error of observation, or fit one.",
            )
    elif verdict == "not rejected":
        found += [said[n] for n in dict.fromkeys([*_means(table).index[:1], table.index[order[0]]])]
    if table["fitted"].all() and verdict == "not rejected":
        found.append(
            "The model was fitted to these data, or to others of the same times, so this shows "
            "that it can give them, and not that it predicts others."
        )
    elif table["fitted"].any() and not table["fitted"].all():
        tests = is_missed[~table["fitted"].to_numpy()]
        found.append(f"Of the {len(tests)} that it was not fitted to, it meets {(~tests).sum()}.")
    return found
