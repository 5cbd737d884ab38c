"""The lives of individuals: life history, movement, disease and inheritance."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._breeding import Litter as Litter, Mate as Mate, Parentage as Parentage, Sexes as Sexes
    from ._crossing import Crossing as Crossing
    from ._demography import BirthDeath as BirthDeath, Crowding as Crowding, Survival as Survival
    from ._disease import Disease as Disease, following_classes, susceptibility
    from ._flock import Flock as Flock
    from ._genetics import Heritable as Heritable, Loci as Loci
    from ._habitat import IdealFree as IdealFree, SelectHabitat as SelectHabitat
    from ._home import Disperse as Disperse, HomeRange as HomeRange
    from ._hunt import Hunt as Hunt
    from ._life_course import Age as Age, Develop as Develop, Metabolism as Metabolism
    from ._regroup import Regroup as Regroup
    from ._territory import Territory as Territory
    from ._walk import (
        CorrelatedWalk as CorrelatedWalk,
        Drift as Drift,
        PathRisk as PathRisk,
        Walk as Walk,
    )

export_lazily(__name__)
