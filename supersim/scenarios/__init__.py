"""Ready models, a file each, written with the public API alone."""

from supersim.io.models._scenario_files import save
from supersim.scenarios._catalogue import load, names, options
from supersim.scenarios._renderers import renderer

__all__ = ["load", "names", "options", "renderer", "save"]
