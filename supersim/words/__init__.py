"""Worlds from words, and the language models that can read them or speak for people."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.learned.language import (
        LanguageModel as LanguageModel,
        NoAnswerError as NoAnswerError,
    )

    from ._animals import ANIMALS, named
    from ._clock import TimeOrigin, in_words
    from ._events import degrees_of, rain_factor, released
    from ._food_web import head_count
    from ._imagine import IMAGINED, Imagined as Imagined, imagine as imagine
    from ._live import heat_settings, plants_of, rain_settings, request, subjects_of
    from ._spec import EventSpec, Region
    from ._timetable import end_of, usual_length
    from ._tokens import MOST_CHARACTERS

export_lazily(__name__)
