"""The statistics by which a fidelity report compares maps, the use of fields, steps and traits."""

from collections.abc import Iterator

import numpy as np

from supersim import Field, Model, Species
from supersim.core import plural
from supersim.core.units import parse_unit
from supersim.inference._space_statistics import average
from supersim.inference.comparison._associations import partners
from supersim.inference.comparison._compared import Compared
from supersim.inference.comparison._paired_statistics import MARGINS, Phrase, Statistic, mean_of
from supersim.inference.comparison._perturbed_runs import Runs
from supersim.inference.comparison._series_statistics import in_words
from supersim.inference.comparison._snapshots import EVEN, REGIONS, SQUARES

_THIRDS = (" early in the run", " in the middle of the run", " late in the run")
_WAYS = (("west", "east"), ("south", "north"), ("down", "up"))
_FURTHER = [(f"further {less}", f"further {more}") for less, more in _WAYS]
_AXES = ("from west to east", "from south to north", "in height")
_ROWS = ("far south", "south", "north", "far north")
_COLUMNS = ("far west", "west", "east", "far east")
_REGIONS = [f"the {row} and {column}" for row in _ROWS for column in _COLUMNS]
_FEW_LOST = 0.05  # chosen: a smaller loss per head, over a whole run, is judged against this
_SLIGHT = 0.1  # chosen: a coefficient of variation below this is judged against this


def of_summaries(
    first: Runs, second: Runs, model: Model, compared: Compared
) -> Iterator[Statistic]:
    """Those that change or differ."""
    for (kind, name), one in first.summaries.items():
        other = second.summaries[kind, name]
        if one.shape != other.shape:  # the grids differ
            parts = min(one.shape[2], other.shape[2])
            one, other = one[..., :parts], other[..., :parts]
        if np.allclose([one, other], one[:, :1], rtol=1e-9, atol=0, equal_nan=True):
            continue
        if kind == "use":
            yield from _use(name, one, other, model)
        elif kind == "diversity":
            yield from _diversity(name, one, other, first, model)
        elif kind == "association":
            yield _association(name, one, other, model, compared)
        elif kind == "turnover":
            text = f"the share of {plural(name)} that die or leave in a twelfth of the run"
            scale = np.fmax(mean_of(_whole(one)), _FEW_LOST / one.shape[1])
            words = [Phrase.of_share(text)]
            yield Statistic(kind, name, _whole(one), _whole(other), words, scale=scale)
        elif kind in ("step", "turn", "direction", "displacement", "dispersal"):
            yield from _of_moves(kind, name, one, other)
        elif kind != "detail":  # which is for the classifier
            yield _of_map(kind, name, one, other, first, model)


def thirds(values: np.ndarray) -> np.ndarray:
    """From (worlds, snapshots, parts) to the mean in each third of the run, if it has three."""
    pieces = np.array_split(values, 3 if values.shape[1] >= 3 else 1, axis=1)
    return np.stack([_whole(piece) for piece in pieces], axis=1)


def _whole(values: np.ndarray) -> np.ndarray:
    return average(values.swapaxes(1, 2))


def _in_thirds(words: list[Phrase], values: np.ndarray) -> list[Phrase]:
    times = _THIRDS if values.shape[1] == 3 else ("",)
    return [said._replace(text=said.text + time) for time in times for said in words]


def _called(name: str, model: Model) -> str:
    return plural(name) if isinstance(model.state[name], Species) else name


def _of_map(
    kind: str, name: str, one: np.ndarray, other: np.ndarray, first: Runs, model: Model
) -> Statistic:
    assert model.grid
    subject, parts = _called(name, model), one.shape[2]
    if kind == "pattern":
        one, other = _whole(one), _whole(other)
        usual = float(np.clip(np.nan_to_num(abs(mean_of(one)[0]) / 5), 0.005, MARGINS[kind]))
        text = f"Moran's I of {subject} among neighbouring cells is {{}}"
        return Statistic(kind, name, one, other, [Phrase(text, "lower", "higher", "")], usual=usual)
    if kind in ("patchiness", "grain"):
        one, other = _whole(one), _whole(other)
        among = [f"squares of {side} × {side} cells" for side in SQUARES[1:]]
        among = ["cells", *among] if kind == "patchiness" else [f"neighbours {a}" for a in _AXES]
        scale = np.maximum(mean_of(one), _SLIGHT)
        words = [
            Phrase(f"the variation of {subject} among {among[k]} is {{}}", "smaller", "larger")
            for k in range(parts)
        ]
        words = [
            said._replace(unit="% of its mean", size=100) if size == _SLIGHT else said
            for said, size in zip(words, scale, strict=True)
        ]
        return Statistic(kind, name, one, other, words, scale=scale)
    one, other = thirds(one), thirds(other)
    if kind == "component":
        texts = (
            f"{name}[{k}] in {r} is {{}}" for k in range(parts // REGIONS**2) for r in _REGIONS
        )
        words = [Phrase(text, "lower", "higher", "% of its mean length", 100) for text in texts]
        scale = np.fmax(abs(mean_of(one)), 1)
    elif kind == "place":
        words = [Phrase.of_share(f"the share of {subject} in {region}") for region in _REGIONS]
        scale = np.maximum(abs(mean_of(one)), REGIONS**-2.0)
    else:
        spread = mean_of(thirds(first.summaries["spread", name]))[:, :parts]
        scale = np.maximum(spread, 2 * np.array(model.grid.cell[::-1])[:parts])
        words = [
            Phrase(f"the centre of {subject} lies {{}}", *_FURTHER[k], "m")
            if kind == "centre"
            else Phrase(f"the spread of {subject} {_AXES[k]} is {{}}", "narrower", "wider", "m")
            for k in range(parts)
        ]
    return Statistic(kind, name, one, other, _in_thirds(words, one), scale=scale.ravel())


def _use(name: str, one: np.ndarray, other: np.ndarray, model: Model) -> Iterator[Statistic]:
    """A difference in how much there is to use is left to the statistics of its abundance."""
    user, used = name.split(", ")
    item = model.state[used]
    unit = parse_unit(item.unit if isinstance(item, Field) else "1")
    one, other = (thirds(values) / unit.scale for values in (one, other))
    mean, sd, shift, width = np.moveaxis(mean_of(one), -1, 0)
    if not np.nanmax([one[..., 1], other[..., 1]], initial=0) > 1e-9 * abs(mean).max():
        return
    where = f"{_called(used, model)} in the cells of {_called(user, model)}"
    shown = in_words(unit)
    words = [
        Phrase(f"the mean of {where} is {{}}", "lower", "higher", shown),
        Phrase(f"the spread of {where} is {{}}", "narrower", "wider", shown),
    ]
    least = np.maximum(sd, 5 * EVEN * abs(mean))
    scale = np.stack([np.maximum(least, abs(shift)), 2 * np.maximum(least, width)], axis=-1)
    one, other = (np.stack([v[..., 2] + mean, v[..., 3]], axis=-1) for v in (one, other))
    yield Statistic("use", name, one, other, _in_thirds(words, one), scale=scale.ravel())


def _diversity(
    name: str, one: np.ndarray, other: np.ndarray, first: Runs, model: Model
) -> Iterator[Statistic]:
    output = model._recordable[name]
    one, other = (thirds(values) / output.unit.scale for values in (one, other))
    level = average(abs(first.series[name]).ravel()) if output.statistic == "mean" else 0
    size = average(one.ravel())
    if size < 2.0**50 and np.nanmax([one, other], initial=0) > 1e-9 * level:  # not ids, nor equals
        text = f"the sd of {output.trait} among {plural(output.source)} is {{}}"
        shown = in_words(output.unit)
        words = _in_thirds([Phrase(text, "smaller", "larger", shown)], one)
        scale = np.fmax(mean_of(one).ravel(), max(size, _SLIGHT * level))
        yield Statistic("diversity", name.removesuffix(".mean"), one, other, words, scale=scale)


def _association(
    name: str, one: np.ndarray, other: np.ndarray, model: Model, compared: Compared
) -> Statistic:
    output = model._recordable[name]
    traits, fields = partners(model, compared, output.source)
    places = ["that of their neighbours", *(f"their place {axis}" for axis in _AXES)]
    others = [trait for trait in traits if trait != output.trait] + fields + places
    text = f"among {plural(output.source)}, the correlation of {output.trait} with"
    words = [Phrase(f"{text} {o} is {{}}", "lower", "higher", "") for o in others[: one.shape[2]]]
    row = f"{output.source}.{output.trait}"
    return Statistic("association", row, _whole(one), _whole(other), words)


def _of_moves(kind: str, name: str, one: np.ndarray, other: np.ndarray) -> Iterator[Statistic]:
    who, sizes = plural(name), ("shorter", "longer")
    if kind == "step":
        one, other = _whole(one), _whole(other)
        for values in (one, other):
            values[:, 1] = np.sqrt(np.maximum(values[:, 1] - values[:, 0] ** 2, 0))
        mean, sd, _ = mean_of(one) if mean_of(one)[0] > 0 else mean_of(other)
        words = [
            Phrase(f"the steps of {who} are {{}}", *sizes),
            Phrase(f"the sd of the steps of {who} is {{}}", "smaller", "larger", "m"),
            Phrase.of_share(f"the share of steps in which {who} stay still"),
        ]
        yield Statistic(kind, name, one, other, words, scale=np.array([mean, mean + sd, 1]))
    elif kind == "turn":
        of = ("cosine of the", "sine of the", "cosine of twice the")
        words = [Phrase(f"the mean {o} turns of {who} is {{}}", "lower", "higher", "") for o in of]
        yield Statistic(kind, name, _whole(one), _whole(other), words)
    elif kind == "direction":
        axes = (("north–south", "east–west"), ("northwest–southeast", "northeast–southwest"))
        words = [
            Phrase(f"the mean heading of {who} is {{}}", f"more {less}", f"more {more}", "")
            for less, more in (*axes, *_WAYS[:2], ("downward", "upward"))[: one.shape[2]]
        ]
        one, other = thirds(one), thirds(other)
        yield Statistic(kind, name, one, other, _in_thirds(words, one))
    else:
        one, other = thirds(one), thirds(other)
        far = np.where(mean_of(one) > 0, mean_of(one), mean_of(other))[:, 0]
        far = np.fmax(far, average(far))
        since = "a twelfth of the run" if kind == "displacement" else "the start"
        text = f"the distance that {who} go from {since} is {{}}"
        words = _in_thirds([Phrase(text.replace("from a", "in a"), *sizes, "m")], one)
        yield Statistic(kind, name, one[..., 0], other[..., 0], words, scale=far)
        if kind == "displacement":
            text, axes_ = f"in {since}, {who} drift {{}}", _FURTHER[: one.shape[2] - 1]
            words = [Phrase(text, less, more, "m") for less, more in axes_]
            shifts, scale = (one[..., 1:], other[..., 1:]), far.repeat(len(words))
            yield Statistic("drift", name, *shifts, _in_thirds(words, one), scale=scale)
