"""What people and events do to fields and species alike."""

from supersim.management._change import Change
from supersim.management._drought import Drought
from supersim.management._fence import Fence
from supersim.management._harvest import Harvest
from supersim.management._release import Release

__all__ = ["Change", "Drought", "Fence", "Harvest", "Release"]
