"""The names of `surveys` that users know as part of `ss.inference`."""

from supersim.surveys._data import Data, Observation

__all__ = ["Data", "Observation"]
