"""Senses, networks and training for animals' brains."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._brain import Brain
    from ._decision import Decision, next_decisions
    from ._distil import distil_brain
    from ._environment import environment
    from ._ppo import reinforce
    from ._senses import Around, Here, Nearest, Own, Picture, Place, Rays, metres
    from ._think import Think, thinker, thinkers
    from ._time_of_day import TimeOfDay

export_lazily(__name__)
