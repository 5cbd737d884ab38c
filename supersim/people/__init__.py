"""People who remember, plan, talk, harvest, trade, and keep or break agreements."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._act import Act as Act
    from ._agree import Agree as Agree
    from ._announce import Announce as Announce
    from ._gather import Gather as Gather
    from ._plan import Plan as Plan
    from ._portrait import (
        Agents,
        Memory as Memory,
        Portrait as Portrait,
        agents_of,
        people_of,
        portrait as portrait,
    )
    from ._settle import Settle as Settle
    from ._talk import Talk as Talk
    from ._trade import Trade as Trade
    from ._traits import NEEDS, PERSONALITY
    from ._voice import Voice as Voice
    from ._voice_student import VoiceStudent as VoiceStudent
    from ._voice_training import distil_voice

export_lazily(__name__)
