"""Learned stand-ins for a model's processes, each held to its classical teacher."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.distillation import distil as distil
    from supersim.learned.students.fields import FieldStudent as FieldStudent, Leap as Leap
    from supersim.learned.students.terms import NeuralTerm as NeuralTerm, fit_term as fit_term
    from supersim.learned.world_model import Emulate as Emulate, WorldModel as WorldModel
    from supersim.learned.world_model.fitting import collect as collect, train as train

export_lazily(__name__)
