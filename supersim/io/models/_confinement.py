"""Which files a scenario from someone else may read: those in its own folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from supersim.core import ModelError
from supersim.core.space import NAMES_A_FILE
from supersim.io.rasters._read import raster_kind
from supersim.io.vectors._files import parts_of, vector_kind

TRUST = "If you trust that, pass trust=True, or --trust on the command line."
#: Files beside a map that are read with it. GDAL opens the last two as maps of any format.
_SIDECARS = (".prj", ".xml", ".aux", ".tab", ".wld", ".tfw", ".tifw", ".tiffw", ".msk", ".ovr")


def is_inside(path: Path, folder: Path) -> bool:
    """Links are followed. A name with :: is outside, since fsspec reads it as a chain of URLs."""
    real = Path(os.path.realpath(path))
    return real.is_relative_to(os.path.realpath(folder)) and "::" not in str(path)


def check_reference_systems(data: Any, is_crs: bool = False) -> None:
    """Refuse a CRS that leads PROJ to a file by its path, as `+init=` and `+nadgrids=` can."""
    if isinstance(data, Mapping | list):
        for key, item in data.items() if isinstance(data, Mapping) else enumerate(data):
            check_reference_systems(key, is_crs)
            check_reference_systems(item, is_crs or key in ("crs", "crs_wkt", "file_crs"))
    elif is_crs and isinstance(data, str) and NAMES_A_FILE.search(data):
        raise ModelError(f"The CRS {data!r:.200} would read the file that it names. {TRUST}")


def check_indirect_reads(path: Path, folder: Path) -> None:
    """Refuse a file whose reader would be led on to files outside the folder."""
    kind = raster_kind(path)
    if path.is_file() and (other := _named_in_hdf5(path)):
        raise ModelError(f"{path} would read another file, {other!r:.200}. {TRUST}")
    parts = list(path.rglob("*")) if path.is_dir() else []
    parts += parts_of(path, vector_kind(path)).values()
    for name in {path, path.resolve()} if kind in ("esri", "geotiff") else ():
        stem = name.name.lower().partition(".")[0] + "."
        beside = (p for p in name.parent.iterdir() if p.name.lower().startswith(stem))
        parts += [p for p in beside if p.suffix.lower() in _SIDECARS]
    for part in parts:
        if part.is_symlink() and (part.is_dir() or not is_inside(part, folder)):
            raise ModelError(f"{part} is a link to {os.path.realpath(part)}. {TRUST}")
        is_map = kind == "geotiff" and part.suffix.lower() in _SIDECARS[-2:]
        if is_map and raster_kind(part) != "geotiff":
            raise ModelError(f"{part} is not a TIFF, and so could name any file. {TRUST}")


def _named_in_hdf5(path: Path) -> str | None:
    """The first file that it names in an external link, external storage or a virtual dataset."""
    import h5py

    if not h5py.is_hdf5(path):  # which need not begin with its signature
        return None

    def named(name: str, link: Any) -> str | None:
        if isinstance(link, h5py.ExternalLink):
            return link.filename
        if isinstance(link, h5py.HardLink) and isinstance(item := file[name], h5py.Dataset):
            sources = [s.file_name for s in item.virtual_sources()] if item.is_virtual else []
            sources += [source for source, *_ in item.external or ()]
            return next((source for source in sources if source != "."), None)
        return None

    try:
        with path.open("rb") as raw, h5py.File(raw) as file:
            return file.visititems_links(named)
    except (LookupError, OSError, RuntimeError, SystemError, ValueError):
        raise ModelError(f"{path} is damaged, cut short, or of a rare kind.") from None
