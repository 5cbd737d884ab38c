"""Fitting, validating and forecasting models against field data."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from supersim.core.model import Observation as Observation
    from supersim.surveys import Data as Data

    from ._cycles import autocorrelation, lag, peak_over_trough, period
    from .comparison._fidelity import fidelity as fidelity
    from .comparison._fidelity_report import Fidelity as Fidelity
    from .experiments._sensitivity import sensitivity as sensitivity
    from .fitting._fit import fit as fit
    from .fitting._posterior import Fit as Fit
    from .forecasting._filter import Filter as Filter
    from .forecasting._hindcast import (
        Hindcast as Hindcast,
        compare as compare,
        hindcast as hindcast,
    )
    from .patterns._patterns import Pattern as Pattern
    from .validation._validate import Validation as Validation, validate as validate
    from .validation._virtual_survey import collar as collar, survey as survey

export_lazily(__name__)
