"""Scenario files, and the models that results and checkpoints hold."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._provenance import code_attribute, edited_since, models_of
    from ._references import described, files_of
    from ._scenario_files import FORMAT_VERSION, read_scenario, save, write_scenario
    from ._toml import read_toml

export_lazily(__name__)
