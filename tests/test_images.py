import os

import cv2
import numpy as np
import pytest
from helpers import make_yolo, read, texture, write, write_image
from PIL import Image

from bench.core.dataset import ImageRef
from bench.core.errors import UserError
from bench.imaging import cache, decode, stain
from bench.imaging.features import cell_features
from bench.imaging.nuclei import segment


def pixels(path, long_side=100, shown=True):
    return decode.decode([ImageRef(path, decode.describe(path, shown=shown).size, shown=shown)], long_side)[0]


def rotated_exif():
    exif = Image.Exif()
    exif[274] = 6
    return exif


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("a.png", "RGBA", {}, 0),
        ("a.png", "P", {}, 0),
        ("a.tif", "CMYK", {}, 0),
        ("a.bmp", "RGB", {}, 0),
        ("a.jpg", "CMYK", {"quality": 100, "subsampling": 0}, 1),
        ("jpeg.png", "RGB", {"format": "JPEG", "quality": 100, "subsampling": 0}, 1),
        ("a.JPG", "RGB", {"quality": 100, "subsampling": 0}, 1),
    ],
)
def test_every_colour_mode_gives_the_same_picture(tmp_path, name, mode, options, tolerance):
    palette = texture(0).quantize(200)
    (palette if mode == "P" else palette.convert("RGB").convert(mode)).save(tmp_path / name, **options)
    assert np.abs(pixels(tmp_path / name).astype(int) - palette.convert("RGB")).mean() <= tolerance


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_grey_and_16_bit_files_give_the_same_picture(tmp_path, suffix):
    colour, grey, file = np.array(texture(0)), np.array(texture(0).convert("L")), tmp_path / f"a.{suffix}"
    for stored in (grey, grey * np.uint16(257), np.rint(grey / 255 * 4095).astype(np.uint16)):
        cv2.imwrite(str(file), stored)
        assert (pixels(file) == grey[..., None]).all()
    cv2.imwrite(str(file), colour[..., ::-1] * np.uint16(257))
    assert (pixels(file) == colour).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_rotated_photo_is_read_as_shown(tmp_path, suffix):
    file = write_image(tmp_path / f"a.{suffix}", exif=rotated_exif())
    assert decode.describe(file).size == (80, 100)
    assert np.abs(pixels(file).astype(int) - np.rot90(texture(0), -1)).mean() < 20


def test_a_dataset_can_declare_the_stored_orientation(tmp_path):
    write_image(make_yolo(tmp_path) / "images/test/test0.jpg", exif=rotated_exif())
    shown, stored = (
        read("yolo", tmp_path, f"dataset.orientation={way}").split("test")[0] for way in ("shown", "stored")
    )
    assert (shown.boxes.xyxy.tolist(), stored.boxes.xyxy.tolist()) == ([[32, 37.5, 48, 62.5]], [[40, 30, 60, 50]])
    assert decode.decode([stored.image], 100)[0].shape == (80, 100, 3)


@pytest.mark.parametrize("width", [790, 640, 333, 97, 1])
def test_a_large_picture_shrinks_to_about_the_means_of_its_areas(width):
    picture = texture(0, (1201, 903))
    size = decode.scaled_size(picture.size, width)
    means = cv2.resize(np.asarray(picture), size, interpolation=cv2.INTER_AREA)
    assert np.abs(decode.resize(np.asarray(picture), size).astype(int) - means).mean() < 1.5


def test_labels_of_another_size_are_an_error(tmp_path):
    file = write_image(tmp_path / "a.jpg", exif=rotated_exif())
    with pytest.raises(UserError, match=r"is 80×100, but its labels say 100×80.*orientation=stored"):
        decode.decode([ImageRef(file, (100, 80))], 64)


def test_broken_and_oversized_images_are_named(tmp_path, monkeypatch):
    whole = write_image(tmp_path / "whole.jpg")
    for file in (write(tmp_path / "cut.jpg", whole.read_bytes()[:1200]), write(tmp_path / "text.jpg", "no")):
        with pytest.raises(UserError, match=f"{file.name}: (cannot be read as|is not) an image"):
            pixels(file)
    monkeypatch.setattr(decode, "MAX_PIXELS", 7999)
    with pytest.raises(UserError, match="past the limit"):
        decode.describe(whole)


def test_the_cache_decodes_once_and_notices_a_changed_file(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(cache, "decode", lambda *arguments: calls.append(1) or decode.decode(*arguments))
    ref = ImageRef(write_image(tmp_path / "a.bmp"), (100, 80))
    cache.ImageCache(50).fill([ref])
    first, before = cache.ImageCache(50)[ref], ref.path.stat()
    assert (len(calls), first.shape) == (1, (40, 50, 3))
    write_image(ref.path, seed=1)
    os.utime(ref.path, ns=(before.st_atime_ns, before.st_mtime_ns))  # same size, same time
    assert (cache.ImageCache(50)[ref] != first).any()


def test_the_cache_drops_the_least_recently_used_past_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BENCH_CACHE_GB", "0.00002")  # three entries of 6 kB
    images = cache.ImageCache(50)
    refs = [ImageRef(write_image(tmp_path / f"{number}.bmp", number), (100, 80)) for number in range(6)]
    images.fill(refs[:5])
    for hours, ref in enumerate(refs[:5], start=1):
        os.utime(images._entry(ref), (cache._STARTED - 3600 * hours,) * 2)
    images.fill(refs[5:])
    assert [images._entry(ref).exists() for ref in refs] == [True, True, False, False, False, True]


def drawn_cell():
    image = np.full((200, 200, 3), (240, 225, 215), np.uint8)
    for centre, radius, colour in [((30, 30), 22, (205, 160, 165)), ((100, 100), 50, (185, 180, 225))]:
        cv2.circle(image, centre, radius, colour, -1)
    cv2.circle(image, (180, 20), 6, (80, 30, 120), -1)  # a platelet
    nucleus = cv2.circle(cv2.circle(np.zeros((200, 200), np.uint8), (78, 100), 18, 1, -1), (122, 100), 18, 1, -1) > 0
    image[nucleus] = 80, 30, 120
    return image, nucleus


def test_normalising_undoes_another_lamp_and_a_weaker_stain():
    image = drawn_cell()[0]
    other = ((image / 255) ** [0.6, 0.8, 0.7] * [220, 255, 200]).astype(np.uint8)
    target = stain.fit_target([image])
    assert np.abs(image.astype(int) - other).mean() > 15
    assert np.abs(stain.normalise(image, target).astype(int) - stain.normalise(other, target)).mean() < 1.5


@pytest.mark.parametrize("level", [0, 128, 255])
def test_blank_images_break_nothing(level):
    blank, image = np.full((60, 40, 3), level, np.uint8), drawn_cell()[0]
    assert (stain.normalise(blank, stain.fit_target([image])) == 255).all()
    assert np.ptp(stain.restain(blank, np.random.default_rng(0), 0.5), axis=(0, 1)).max() == 0
    features = cell_features(blank, segment(blank))
    assert list(features) == list(cell_features(image, segment(image)))
    assert np.isfinite(list(features.values())).all()


def test_segmentation_finds_both_lobes_and_the_cytoplasm_but_no_platelet():
    image, nucleus = drawn_cell()
    cell = segment(image)
    features = cell_features(image, cell)
    assert 2 * (cell.nucleus & nucleus).sum() / (cell.nucleus.sum() + nucleus.sum()) > 0.96
    assert (features["nucleus_pieces"], features["cell_size"]) == (2, pytest.approx(50 / 200, abs=0.02))


def test_nucleus_dice_on_zhengs_masks(real_data):
    from nucleus_dice import dice

    for folder in real_data.glob("zheng_wbc/Dataset ?"):
        assert np.mean([dice(file) for file in folder.glob("*.bmp")]) >= 0.92
