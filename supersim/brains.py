"""Learned brains for animals: their senses, their training, and their students."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.learned.brains import (
        Around as Around,
        Brain as Brain,
        Here as Here,
        Nearest as Nearest,
        Own as Own,
        Picture as Picture,
        Place as Place,
        Rays as Rays,
        Think as Think,
        TimeOfDay as TimeOfDay,
        environment as environment,
        reinforce as reinforce,
    )
    from supersim.learned.movement import (
        States as States,
        brain_of as brain_of,
        find_states as find_states,
        imitate as imitate,
    )

export_lazily(__name__)
