"""Runs models: batches of worlds, the processes made from functions, and recording."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._batch_runner import BatchRunner, Particles, Readout, reason_of, spread_over, supervised
    from ._run import run
    from ._simulation import Simulation, event_names, simulation_of
    from ._solve import System, solve
    from ._variants import records_by_variant, run_variants

export_lazily(__name__)
