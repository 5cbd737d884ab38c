from .drawing._camera import Camera as Camera
from .drawing._scenery import Scenery as Scenery
from .learned.renderer._renderer import Renderer as Renderer
from .learned.renderer._train import train as train
