"""Cells are framed, and their scale is found, whatever the magnification."""

import cv2
import numpy as np
import pytest
from helpers import QUICK, folder_of, load, read_json, settings
from PIL import Image
from robustness import through_eyepiece

import bench as cellbench
from bench.core.dataset import Boxes
from bench.core.errors import UserError
from bench.core.geometry import centres
from bench.core.model import Limits, ModelSpec, Preprocessing
from bench.core.predictions import Detections
from bench.imaging.batching import Preprocessor
from bench.imaging.framing import framed
from bench.imaging.photo import Photo
from bench.inference.pipelines.own_scale import OwnScale
from bench.training.augment import Augmenter
from bench.training.field_loader import FieldBatches
from bench.training.loader import BatchKey
from bench.training.preparation import choose_geometry
from bench.training.sizing import usual_cell_sizes


def one_cell(side, radius, offset=0):
    pixels = np.full((side, side + 20, 3), (240, 225, 215), np.uint8)
    for size, colour in ((1.5 * radius, (190, 180, 220)), (radius, (80, 30, 120))):
        cv2.circle(pixels, (side // 2 + offset, side // 2), round(size), colour, -1)
    return pixels


@pytest.mark.parametrize(("side", "radius", "offset"), [(120, 20, 0), (360, 35, 40), (900, 70, -90)])
def test_a_cell_is_framed_alike_at_any_magnification(side, radius, offset):
    nucleus = framed(one_cell(side, radius, offset), 96)[..., 1] < 100
    assert nucleus.mean() == pytest.approx(1 / 2.8**2, rel=0.15)
    assert np.argwhere(nucleus).mean(axis=0) == pytest.approx([47.5, 47.5], abs=2.5)


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (80, 80)])
def test_a_picture_with_no_cell_is_framed_too(shape):
    assert framed(np.full((*shape, 3), 200, np.uint8), 96).shape == (96, 96, 3)


def test_random_hues_keep_the_shapes_and_spare_some_leukocytes_and_all_other_cells():
    pixels, augment = one_cell(76, 14), settings("augment=none", "+augment.any_hues=0.7").augment
    shown = [Augmenter(augment, True)(pixels, Boxes.of(), np.random.default_rng(seed))[0] for seed in range(100)]
    changed = [picture for picture in shown if not np.array_equal(picture, pixels)]
    assert 55 < len(changed) < 85
    assert all(np.corrcoef(picture[..., 1].ravel(), pixels[..., 1].ravel())[0, 1] > 0.99 for picture in changed)
    nuclei = np.array([picture[38, 38] for picture in changed], int)
    assert 0.3 < np.mean(nuclei[:, 0] > nuclei[:, 2]) < 0.7  # as often reddish as bluish
    for seed in range(5):
        assert np.array_equal(Augmenter(augment)(pixels, Boxes.of(), np.random.default_rng(seed))[0], pixels)


def test_cheap_optics_change_a_leukocytes_texture_but_not_its_place_or_size():
    pixels, augment = one_cell(76, 14), settings("augment=none", "+augment.cheap_optics=true").augment
    shown = [Augmenter(augment, True)(pixels, Boxes.of(), np.random.default_rng(seed))[0] for seed in range(20)]
    assert sum(picture[32:44, 32:44, 1].std() > 1 for picture in shown) > 8
    for picture in shown:
        assert np.mean((picture[..., 1] < 100) != (pixels[..., 1] < 100)) < 0.02
    assert np.array_equal(Augmenter(augment)(pixels, Boxes.of(), np.random.default_rng(0))[0], pixels)


def test_leukocytes_are_framed_by_default_in_training_and_afterwards(bench, cells, tmp_path):
    named = "dataset.class_map={small:lymphocyte,large:monocyte,lobed:neutrophil}"
    bench(*cells, named, "model=timm", "model.backbone=test_resnet", *QUICK, "deployable=true", f"out={tmp_path}")
    assert read_json(tmp_path / "model.json")["preprocessing"]["frames_cell"]
    model, tested = cellbench.load(tmp_path), load(*cells).split("test")[0]
    result = model.predict(tested.image.path)
    stored = cellbench.Result(str(tmp_path), {}, None).predictions["test"].images[tested.id]
    assert list(result.photos[0].cells[0].probabilities.values()) == pytest.approx(stored, abs=1e-3)
    assert "blasts" in result.notes[0]


@pytest.mark.parametrize("is_framed", [False, True])
def test_a_centre_crop_hides_the_rim_on_every_way_to_the_model(tmp_path, is_framed):
    middle = one_cell(60, 12)
    pixels = cv2.copyMakeBorder(middle, 30, 30, 40, 40, cv2.BORDER_CONSTANT, value=(0, 255, 0))
    Image.fromarray(pixels).save(tmp_path / "cell.png")
    photo = Photo.of(tmp_path / "cell.png")
    cropping, plain = (
        Preprocessor(Preprocessing(80, frames_cell=is_framed, centre_crop=share), "classification")
        for share in (0.5, 1)
    )
    expected = plain.of_photo(Photo.of(middle)).pixels
    assert np.array_equal(cropping.of_photo(photo).pixels, expected)
    assert np.array_equal(cropping.of_file(photo.ref).pixels, expected)
    of_a_box = plain.of_cells(Photo.of(middle), [(0, 0, 80, 60)])
    assert np.array_equal(cropping.of_cells(photo, [photo.ref.extent]), of_a_box)


def test_a_centre_crop_is_stored_for_a_classifier_and_refused_for_a_detector(cells, smears):
    assert choose_geometry(settings(*cells, "model=resnet18", "centre_crop=0.6"), load(*cells)).preprocessing == (
        Preprocessing(96, centre_crop=0.6)
    )
    with pytest.raises(UserError, match="centre_crop is for classifiers"):
        choose_geometry(settings(*smears, "centre_crop=0.6"), load(*smears))


class Discs:
    """Finds dark discs of 10 to 90 px, as a trained network would."""

    pixels_per_batch = 1

    def __call__(self, batch):
        stats = cv2.connectedComponentsWithStats((batch[0, ..., 1] < 100).astype(np.uint8))[2][1:]
        stats = stats[(stats[:, 2:4].max(axis=1) >= 10) & (stats[:, 2:4].max(axis=1) <= 90)]
        return [
            Detections.of(np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]), [0.9] * len(stats), [0] * len(stats))
        ]


@pytest.mark.parametrize("eyepiece", [False, True])
@pytest.mark.parametrize(("side", "radius"), [(500, 60), (900, 30), (1600, 14), (2400, 60)])
def test_the_scale_is_found_over_a_wide_range(side, radius, eyepiece):
    pixels, steps = np.full((side, side, 3), 230, np.uint8), np.arange(2 * radius, side - radius, 3 * radius)
    points = np.array(
        [(x, y) for x in steps for y in steps if np.hypot(x - side / 2, y - side / 2) < 0.47 * side - radius]
    )
    for point in points.tolist():
        cv2.circle(pixels, point, radius, (200, 60, 120), -1)
    if eyepiece:
        pixels, _, _, offset = through_eyepiece(pixels)
        points += offset
    preprocessing = Preprocessing(256, cell_sizes=(28,), any_size=True)
    spec = ModelSpec(name="a", task="detection", classes=("a",), preprocessing=preprocessing, limits=Limits(0.01, 3000))
    found = OwnScale(spec, Discs()).find(Photo.of(pixels))
    distances = np.linalg.norm(centres(found.xyxy)[:, None] - points, axis=2)
    assert sorted(distances.argmin(axis=1)) == list(range(len(points)))
    assert distances.min(axis=1).max() < 0.15 * radius


def test_training_fields_are_full_and_their_cells_have_the_usual_size(smears):
    dataset = load(*smears)
    sizes = usual_cell_sizes(dataset, 24)
    batches = FieldBatches(
        dataset.split("train"), Preprocessing(192, cell_sizes=sizes), Augmenter(settings("augment=none").augment), 0
    )
    images, (boxes, classes) = batches[BatchKey(0, list(range(12)), 192, False)]
    assert (images == 114).all(dim=3).float().mean() < 0.05
    relative = (boxes[..., 2:] - boxes[..., :2]).amax(dim=2).numpy() / np.take(sizes, classes.numpy())
    # By field, since one that is zoomed far out holds more cells than all the others.
    by_field = [np.median(row[is_cell]) for row, is_cell in zip(relative, classes.numpy() >= 0, strict=True)]
    assert 0.6 < np.nanmedian(by_field) < 1.2
    middles = centres(boxes.numpy()).astype(int)
    on_cells = [
        images[at, y, x, 1]
        for at in range(12)
        for (x, y), label in zip(middles[at], classes[at], strict=True)
        if label >= 0
    ]
    assert np.median(on_cells) < 0.8 * images[..., 1].median()


def test_a_detector_that_finds_its_scale_trains_and_predicts(bench, smears, tmp_path):
    bench(*smears, *QUICK, "cell_size=24", "image_size=128", "deployable=true", f"out={tmp_path / 'run'}")
    assert read_json(tmp_path / "run/model.json")["kind"] == "own_scale"
    assert "not checked" in bench("predict", f"run={tmp_path / 'run'}", f"source={folder_of(smears) / 'images/val'}")
