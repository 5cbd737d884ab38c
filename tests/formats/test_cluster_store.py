"""The store that a cluster's workers wrote in an earlier release is still taken up.

Each sample is of two worlds of the sample scenario, for 2 days with seed 7, a world to a share.
The second share was not finished.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import supersim as ss

distributed = pytest.importorskip("distributed")

SAMPLES = Path(__file__).with_name("version-1")
RECORD = ["moss", "deer.age.mean", "deer.tracks"]


@pytest.mark.parametrize("form", [1, 2])
def test_a_clusters_store_goes_on_and_a_later_format_is_refused(tmp_path, form):
    shutil.unpack_archive(SAMPLES.with_name(f"version-{form}") / "cluster.zip", tmp_path)
    model, shares = ss.scenarios.load(SAMPLES / "scenario.toml"), []
    plan = {"replicates": 2, "record": RECORD, "checkpoint": tmp_path, "progress": shares.append}
    with distributed.Client(
        processes=False,
        protocol="tcp://",
        n_workers=1,
        host="127.0.0.1",
        dashboard_address=None,
        set_as_default=False,
    ) as client:
        with pytest.warns(UserWarning, match=r"1 of 2 worlds.*before"):
            result = ss.run(model, "2 day", scheduler=client, **plan)
        about = tmp_path / "worlds-0.zarr/.zattrs"
        about.write_text(about.read_text().replace(f'_version": {form}', '_version": 3'))
        with pytest.raises(ss.ModelError, match="later version"):
            ss.run(model, "2 day", scheduler=client, **plan)
    assert (shares, result.attrs["seed"]) == ([1], 7)
    moss = np.arange(210.0).reshape(14, 15) * np.exp(-0.1 * np.arange(3))[:, None, None]
    np.testing.assert_allclose(result["moss"], [moss, moss], rtol=1e-5)
    assert result["deer.tracks.replicate"].values.tolist() == [0] * 9 + [1] * 9
    np.testing.assert_allclose(result["deer.age.mean"][:, -1], 2 / 365.25)
