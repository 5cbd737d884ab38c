"""What people and events do to fields and species alike."""

from supersim.hybrid.management._change import Change
from supersim.hybrid.management._drought import Drought
from supersim.hybrid.management._fence import Fence
from supersim.hybrid.management._harvest import Harvest
from supersim.hybrid.management._release import Release

__all__ = ["Change", "Drought", "Fence", "Harvest", "Release"]
