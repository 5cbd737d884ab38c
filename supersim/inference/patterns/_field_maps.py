"""The model's own maps of its fields, on which the data's animals can be placed too."""

from weakref import WeakKeyDictionary

import numpy as np

from supersim import Field
from supersim.engine import BatchRunner
from supersim.inference._space_statistics import average, correlation
from supersim.inference.patterns._sample import Sample, Surveys
from supersim.surveys import Design, Series

_MOST_TIMES, _MOST_NUMBERS = 24, 2e6  # that are kept of a field that changes
_ALIKE = 0.5  # the correlation between two worlds' maps, above which a field has a layout. Chosen.
_FOUND: WeakKeyDictionary[Design, dict[str, Sample]] = WeakKeyDictionary()


def field_maps(design: Design) -> dict[str, Sample]:
    """Each field that varies over the grid in much the same way in every world, as one world.

    They come from two worlds of their own, so they favour none of those that are compared.
    """
    if design not in _FOUND:
        _FOUND[design] = _mapped(design)
    return _FOUND[design]


def _mapped(design: Design) -> dict[str, Sample]:
    model, grid = design.model, design.model.grid
    fields = [item for item in model.state.values() if isinstance(item, Field)]
    names = [field.name for field in fields if field.per == "cell" and not field.size]
    if grid is None or not names:
        return {}
    written = {name for declared in model._declarations.values() for name in declared.writes}
    times = np.zeros(1)
    if written.intersection(names):
        number = int(np.clip(_MOST_NUMBERS / grid.size / len(names), 1, _MOST_TIMES))
        chosen = (np.arange(number) + 0.5) * len(design.times) / number
        times = np.unique(design.times[chosen.astype(int)])
    blank, cells = np.zeros((len(times), grid.size)), np.arange(grid.size)
    plan = Design(model, design.clock, times, {n: Series(n, n, blank, cells=cells) for n in names})
    parts = plan.states(BatchRunner(model, 1), {}, 2, np.random.default_rng(0))
    states = np.concatenate([states for states, _ in parts])
    states[np.isinf(states)] = np.nan
    found = {}
    for name in names:
        rows = slice(None if name in written else 1)
        if average(correlation(*states[:, rows, plan.columns[name]])) > _ALIKE:
            found[name] = Surveys(plan.rows(rows), states[:, rows].mean(0, keepdims=True))[name]
    return found
