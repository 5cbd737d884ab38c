"""The names of `surveys` that users know as part of `ss.inference`."""

from supersim.core.model._observation import Observation
from supersim.surveys._data import Data

__all__ = ["Data", "Observation"]
