import cv2
import numpy as np
import pytest
from helpers import read_json, write
from PIL import Image
from scipy.stats import wasserstein_distance
from spots import tissue
from test_slides import write_slide

from bench.data.smears import demo_picture
from bench.imaging.photo import Photo
from bench.imaging.slide import Slide
from bench.imaging.stain import drifted
from bench.quality import judge
from bench.quality.nuclei import FEATURES, Field, Scale, describe_nuclei, field_of, slide_fields
from bench.quality.reference import Reference

LOOKS = {
    "usual": lambda pixels: pixels,
    "dark": lambda pixels: drifted(pixels, np.full(3, 1.5)),
    "green": lambda pixels: drifted(pixels, np.array([1, 0.6, 1])),
    "blurred": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.6),
    "blank": lambda pixels: np.full_like(pixels, 230),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root, pictures = tmp_path_factory.mktemp("qc"), [demo_picture(seed) for seed in range(36)]
    references = {"a": "usual", "b": "dark", "a again": "usual"}
    batches = {"batch 1": "usual", "batch 2": "dark", "batch 10": "green", "<i>3": "blurred", "batch 4": "blank"}
    for parent, looks, own in (("references", references, pictures[:24]), ("batches", batches, pictures[24:])):
        for name, look in looks.items():
            (root / parent / name).mkdir(parents=True)
            for at, pixels in enumerate(own):
                Image.fromarray(LOOKS[look](pixels)).save(root / parent / name / f"{at}.bmp")
    return root


def test_batches_are_judged_and_the_right_features_blamed(bench, folders, tmp_path):
    printed = bench(
        "qc", f"references={folders / 'references'}", f"source={folders / 'batches'}", f"out={tmp_path / 'a'}"
    )
    batches = read_json(tmp_path / "a/qc.json")["batches"]
    assert list(batches) == ["<i>3", "batch 1", "batch 2", "batch 4", "batch 10"]
    assert [each["accepted"] for each in batches.values()] == [False, True, True, False, False]
    assert (batches["batch 1"]["nearest"][0], batches["batch 2"]["nearest"], batches["batch 4"]["verdict"]) == (
        "a",
        "b",
        "cannot tell",
    )
    assert batches["<i>3"]["blamed"][0]["feature"] == "sharpness"
    assert batches["batch 10"]["blamed"][0]["feature"].startswith("green_")
    assert "References a and a again cannot be told apart" in printed
    assert "<i>" not in (tmp_path / "a/report.html").read_text()

    saved = tmp_path / "a/references/a.json"
    assert saved.stat().st_size < 50_000
    assert "bmp" not in saved.read_text()
    bench("qc", f"references={saved.parent}", f"source={folders / 'batches'}", f"out={tmp_path / 'b'}")
    assert [each["quality"] for each in read_json(tmp_path / "b/qc.json")["batches"].values()] == [
        each["quality"] for each in batches.values()
    ]
    write(saved, read_json(saved) | {"format": 99})
    assert "newer cellbench" in bench("qc", f"references={saved}", f"source={folders / 'batches'}", fails=True)


def test_a_run_is_a_reference(bench, folders, detector_run, tmp_path):
    bench("qc", f"references={detector_run}", f"source={folders / 'batches/batch 10'}", f"out={tmp_path}")
    assert read_json(tmp_path / "qc.json")["batches"]["batch 10"]["verdict"] == "outside"
    assert "needs 20 nuclei" in bench(
        "qc", f"references={folders / 'batches'}", f"source={folders / 'batches'}", fails=True
    )


def test_the_distance_is_wassersteins():
    rng = np.random.default_rng(0)
    own, other = rng.normal(100, 20, (40, 5, len(FEATURES))), rng.normal(130, 35, (30, 5, len(FEATURES)))
    protocol = judge._Protocol(Reference.of("a", Scale(), [Field(each) for each in own], [None] * 40))
    expected = [wasserstein_distance(own[..., at].ravel(), other[..., at].ravel()) for at in range(len(FEATURES))]
    distances = protocol.distances(protocol.cumulative(other).mean(axis=0), protocol.mean_curve)
    np.testing.assert_allclose(distances * protocol.spread, expected, rtol=0.03)


def test_debris_and_an_eyepieces_black_surround_are_no_nuclei():
    pixels, nucleus = np.full((256, 256, 3), 225, np.uint8), (90, 40, 140)
    for middle, radius in (((80, 80), 14), ((160, 150), 14), ((120, 60), 3), ((110, 190), 2)):
        cv2.circle(pixels, middle, radius, nucleus, -1)
    cv2.polylines(pixels, [np.array([(50, 120), (100, 130), (60, 180)])], False, nucleus, 4)
    plain = describe_nuclei(pixels).values
    named = dict(zip(FEATURES, plain[0], strict=True))
    assert (len(plain), named["green_min"], named["size"]) == (2, 40, pytest.approx(100 * 28 / 256, rel=0.08))
    outside = np.hypot(*(np.indices((256, 256)) - 128)) > 135
    np.testing.assert_allclose(
        describe_nuclei(field_of(Photo.of(np.where(outside[..., None], 8, pixels).astype(np.uint8)), Scale())).values[
            :, :10
        ],
        plain[:, :10],
        rtol=0.08,
    )


def test_a_slide_is_sampled_in_its_tissue_whatever_its_size(tmp_path, monkeypatch):
    reads, read = [], Slide.square
    monkeypatch.setattr(Slide, "square", lambda *arguments: reads.append(1) or read(*arguments))
    for side in (1024, 3072):
        pixels = np.full((side, side, 3), 245, np.uint8)
        pixels[:700, :700] = tissue((700, 700))
        reads.clear()
        fields = list(slide_fields(Slide(write_slide(tmp_path / f"{side}.tiff", pixels, 0.5)), Scale(), 10))
        assert len(fields) == 10 <= len(reads) < 14
        assert all(len(describe_nuclei(each).values) for each in fields)
