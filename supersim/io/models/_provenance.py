"""Build again the models that a result came from."""

import json
import warnings
from collections.abc import Iterable
from pathlib import Path

import xarray as xr

from supersim.core import ModelError
from supersim.core.model import Model, Process, check_plausible, edited, fingerprints
from supersim.core.units import with_short_tons
from supersim.io.models._references import read_model


def models_of(
    result: xr.Dataset, processes: Iterable[Process], trust: bool = False
) -> Model | dict[str, Model]:
    """The model that gave a result, or a dict of models if the result has variants."""
    try:
        stored = dict(json.loads(result.attrs["model"]))
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        raise ModelError(
            "This is not a whole result of SuperSim's: it has no `model` among its attributes."
        ) from None
    check_plausible(stored)
    if (data := with_short_tons(stored)) != stored:
        warnings.warn(
            "This was run with 'ton' as the short ton of 2,000 lb, which its model now says. If "
            "you meant 1,000 kg, write 't' and run it again.",
            stacklevel=3,
        )
    source = Path(result.encoding["source"]) if "source" in result.encoding else None
    own = list(processes)
    if "variants" in data:
        return {name: read_model(v, source, own, trust) for name, v in data["variants"].items()}
    return read_model(data, source, own, trust)


def code_attribute(model: Model) -> dict[str, str]:
    """The attribute of a result or a fit that fingerprints the processes that are not built in."""
    return {"code": json.dumps(found)} if (found := fingerprints(model.processes)) else {}


def edited_since(result: xr.Dataset, models: Model | dict[str, Model]) -> str | None:
    """Such as "the code of hare.forage", if that is no longer what gave this result or fit."""
    saved = json.loads(result.attrs.get("code", "{}"))
    if isinstance(models, Model):
        return edited(saved, models.processes)
    found = (edited(saved.get(name, {}), model.processes) for name, model in models.items())
    return next(filter(None, found), None)
