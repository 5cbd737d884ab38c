"""The diffusion renderer: the shipped one against its teacher, and the training of new ones."""

import math

import numpy as np
import pytest
import torch
import xarray as xr

import supersim as ss
from supersim.learned.export._renderer import TracedRenderer
from supersim.learned.renderer._score import classical_twin, psnr
from supersim.render import Camera, Renderer
from verification import renderer as checks

views = pytest.mark.parametrize("view", ["top", "first-person"])


def foraging(view, replicates=1, seed=11):
    live = ss.Simulation(
        ss.scenarios.load("foraging", brain="student"), replicates=replicates, seed=seed
    )
    live.step(10)
    return live, ss.scenarios.renderer(live.model, view)


def gap(one, other):
    return (np.asarray(one, float) - np.asarray(other)) ** 2


@views
@pytest.mark.parametrize("steps", [1, 4])
def test_its_own_frames_stay_near_the_teachers_and_have_its_animals(view, steps):
    live, renderer = foraging(view, 2)
    camera = Camera(live, view, follow="forager", renderer=renderer, steps=steps)
    errors, wrong, seen = [], 0, 0
    for true in classical_twin(camera).frames(30):
        frame = camera.frame()
        errors.append(gap(frame, true))
        for own, other in zip(frame.values, true.values, strict=True):
            wrong += checks.unmatched(own, other) or checks.unmatched(other, own)
            seen += np.any(checks.animals_in(other))
    assert frame.attrs["generated"] and not true.attrs["generated"]
    assert 45 > psnr(errors[10:]) > 29
    assert wrong <= 6 and seen > 30


@views
def test_a_place_looks_the_same_on_return_only_with_memory(view):
    live, renderer = foraging(view)
    found = {}
    for memory in (True, False):
        camera = Camera(live, view, follow="forager", renderer=renderer, steps=1, memory=memory)
        turns = np.linspace(0, 2 * math.pi, 41)
        path = [(160 + 65 * math.sin(t), 160 - 65 * math.cos(t), math.degrees(t)) for t in turns]
        first, *_, last = (camera.frame(at=pose) for pose in path)
        found[memory] = psnr(gap(first, last))
    assert found[True] > found[False] + 3


@views
def test_two_animals_that_see_one_place_agree(view):
    live, renderer = foraging(view)
    pair = [("forager", key) for key in live.individuals("forager")["id"].values[:2]]
    found = {}
    for memory in (True, False):
        camera = Camera(live, view, follow=pair, renderer=renderer, memory=memory)
        found[memory] = psnr(gap(*camera.frame(at=(100, 100, 0)).values))
    assert found[True] > found[False] + 3


def test_the_atlas_keeps_detail_in_its_place():
    live, renderer = foraging("top")
    camera = Camera(live, follow="forager", renderer=renderer)
    first = camera.frame(at=(100, 100)).values[0]
    camera.frame(at=(260, 260))
    moved = camera.frame(at=(100 + 11 * 1.25, 100 + 6 * 1.25)).values[0]
    assert psnr(gap(first[:-6, 11:], moved[6:, :-11])) > 40


def test_the_exported_student_is_the_cameras():
    live, renderer = foraging("top", seed=3)
    live.remove("forager"), live.remove("fox")
    camera = Camera(live, renderer=renderer, steps=1, span="60 m")
    exported = TracedRenderer(renderer, live.model, 3, 48)
    rng = torch.Generator()
    state, food = (
        exported.state,
        torch.tensor(live._batches[0].fields["food"].reshape(32, 32)).float(),
    )
    camera.frame(at=(200, 200))
    rng.set_state(camera._session._generators[0].get_state())
    for place in ((5, 7), (11, 316), (12, 315), (313, 2)):
        noise = torch.randn(exported.noise_shape, generator=rng)
        picture, state = exported({"food": food}, torch.tensor(place).float(), state, noise)
        assert np.abs(picture.numpy() * 255 - camera.frame(at=place).values[0]).max() < 0.6


def test_it_learns_a_users_own_images_from_their_maps(tmp_path):
    """Deep water is blue and the shore is sharp, though no map shows either."""
    from scipy import ndimage

    rng = np.random.default_rng(1)
    depth = ndimage.gaussian_filter(rng.normal(size=(9, 12, 12)), (0, 1.2, 1.2)) * 4
    fine = ndimage.zoom(depth, (1, 4, 4), order=1, grid_mode=True, mode="nearest")[:, ::-1]
    images = np.where(fine[..., None] > 0, [30, 80, 200], [220, 200, 120]).astype(np.uint8)
    maps = xr.Dataset({"lake": (("site", "y", "x"), depth[1:], {"units": "m"})})
    options = {"episodes": 6, "size": 16, "width": 16, "seed": 1}
    ss.render.train(maps, images[1:], **options).save(tmp_path / "a.safetensors")
    state = [ss.Field("lake", unit="cm", initial=100 * depth[0], low=None)]
    live = ss.Simulation(ss.Model(grid=ss.Grid((12, 12)), state=state, processes=[]))
    frame = Camera(live, renderer=Renderer.load(tmp_path / "a.safetensors")).frame().values[0]
    assert ((frame[..., 2] > frame[..., 0]) == (fine[0] > 0)).mean() > 0.95
    assert psnr(gap(frame, images[0])) > psnr(gap(images[0].mean((0, 1)), images[0])) + 5


def test_training_resumes_to_the_same_bits(tmp_path, saved_bytes):
    class Stop(Exception):
        pass

    def stop(done):
        if done > 0.5:
            raise Stop

    model = ss.scenarios.load("wolf-sheep", size=8)
    options = {"episodes": 2, "size": 16, "width": 4, "seed": 1}
    with pytest.raises(Stop):
        ss.render.train(model, **options, checkpoint=tmp_path / "a.safetensors", progress=stop)
    resumed = ss.render.train(model, **options, checkpoint=tmp_path / "a.safetensors")
    assert saved_bytes(resumed) == saved_bytes(ss.render.train(model, **options))


def test_what_a_renderer_never_saw_warns_and_what_it_cannot_draw_is_refused(tmp_path, saved_bytes):
    live, renderer = foraging("top")
    walled = live.model.replace(grid=ss.Grid((32, 32), cell="10 m"))
    with pytest.warns(UserWarning, match="never saw an edge"):
        Camera(ss.Simulation(walled), renderer=renderer)
    state = [ss.Field("food", unit="g"), ss.Field("lake", initial=1)]
    flooded = ss.Model(grid=live.model.grid, state=state, processes=[])
    with pytest.warns(UserWarning, match="never saw water"):
        Camera(ss.Simulation(flooded), renderer=renderer)
    with pytest.raises(ss.ModelError, match="draws the top view"):
        Camera(live, "first-person", renderer=renderer)
    with pytest.raises(ss.ModelError, match="no scalar field 'food'"):
        Camera(ss.Simulation(ss.scenarios.load("wolf-sheep", size=8)), renderer=renderer)
    (tmp_path / "a.safetensors").write_bytes(saved_bytes(renderer)[:-9] + bytes(9))
    with pytest.raises(ss.ModelError, match="damaged"):
        Renderer.load(tmp_path / "a.safetensors")


@pytest.mark.parametrize(
    ("cells", "images", "words"),
    [
        (np.ones((2, 8, 8)), np.ones((3, 32, 32, 3)), "2 sets.*3 images"),
        (np.ones((2, 8, 8)), np.ones((2, 32, 48, 3)), "ground of its maps"),
        (np.ones((2, 8, 8)), np.ones((2, 32, 32)), "red, green and blue"),
        (np.ones((2, 8, 8)), np.full((2, 32, 32, 3), 4000), "from 0 to 255"),
        (np.full((2, 8, 8), np.nan), np.ones((2, 32, 32, 3)), "cover has gaps"),
        (np.ones((2, 8, 8)), None, "and their images"),
    ],
)
def test_pairs_that_do_not_fit_are_refused(cells, images, words):
    with pytest.raises(ss.ModelError, match=words):
        ss.render.train(xr.Dataset({"cover": (("site", "y", "x"), cells)}), images)
