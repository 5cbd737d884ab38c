"""Random interventions, from which a world model learns what follows from an action."""

from collections.abc import Sequence

import numpy as np

from supersim.compiler.verbs import name_key
from supersim.core.time import Tick
from supersim.engine.loop import Program
from supersim.engine.stages import keyed_uniforms
from supersim.engine.state import Batch
from supersim.learned.world_model._layers import Layer

# All chosen. Half of the worlds are left alone, so that the undisturbed state is learned too.
_CHANCE, _EVERYWHERE, _CLEARED, _ADDED = 1 / 25, 0.4, 0.2, 0.2


def intervene(program: Program, batch: Batch, layers: Sequence[Layer], tick: Tick) -> None:
    """Now and then, thin, clear or add to one layer, in a rectangle or everywhere."""
    salt = name_key(f"poke {tick.number}")  # other words would give other random numbers
    is_due = keyed_uniforms(batch.keys, salt, 1)[:, 0] < _CHANCE
    is_open = (keyed_uniforms(batch.keys, name_key("poked"), 1)[:, 0] < 0.5) & (batch.failed == 0)
    for world in np.flatnonzero(is_due & is_open & bool(layers)):
        random = np.random.default_rng([batch.keys[world], salt])
        layer = layers[int(random.integers(len(layers)))]
        maps = _changed(layer, layer.read(batch)[world], random) * layer.inside(batch.grid)
        layer.write(batch, maps[None], np.array([world]), salt)
        program.births.run_for_new(batch, tick._replace(dt=0.0), [layer.name])


def _changed(layer: Layer, old: np.ndarray, random: np.random.Generator) -> np.ndarray:
    is_everywhere = random.random() < _EVERYWHERE or not layer.is_mapped or old[..., 0].size == 1
    factor, way = random.uniform(0.2, 1), random.random()
    factor = 1.8 - factor if way < _ADDED else factor
    factor = 0.0 if way > 1 - 2 * _CLEARED and not is_everywhere else factor
    floor = old.min() if layer.low is None else layer.low
    new = floor + (old - floor) * factor
    if (old == old.round()).all():
        new = np.floor(new + random.random(old.shape))
    patch = np.ones(old.shape[:2], bool)
    for axis in range(0 if is_everywhere else 2):
        size = old.shape[axis]
        reach = (np.arange(size) + random.integers(size)) % size < size * random.uniform(0.2, 0.8)
        patch &= np.expand_dims(reach, 1 - axis)
    return np.where(patch[..., None], new.clip(floor, layer.high), old)
