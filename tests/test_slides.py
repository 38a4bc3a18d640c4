import math
import shutil

import numpy as np
import pytest
import shapely.geometry
import tifffile
from helpers import read_json, write
from PIL import Image
from spots import spotted, tissue

from bench.cli.main import run
from bench.clinical.hotspots import best_centres, mitotic_score
from bench.imaging import slide as slides
from bench.inference.pipelines.tiled import Tiled
from bench.inference.searched import SearchedArea

# At 2 µm per pixel, the circle of 2 mm² has a radius of 399 pixels.
DENSE = [(1500 + 60 * x, 400 + 60 * y) for x in range(4) for y in range(4)]
SPARSE = [(300, 300), (400, 600), (700, 420)]


def write_slide(path, pixels, mpp=2.0):
    resolution = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as file:
        for level in range(2):
            file.write(
                pixels[:: 4**level, :: 4**level], tile=(256, 256), compression="zlib", subfiletype=level, **resolution
            )
    return path


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    pixels = np.full((1000, 2600, 3), 245, np.uint8)
    pixels[:, :2100] = spotted(tissue((2100, 1000)), DENSE + SPARSE)
    return write_slide(tmp_path_factory.mktemp("slides") / "a.tiff", pixels)


@pytest.fixture
def count(bench, spot_run, tmp_path):
    def call(source, *keys, out="out", fails=False):
        given = [f"run={spot_run}", "trust=true", "model_mpp=2", f"source={source}", f"out={tmp_path / out}"]
        printed = bench("slide", *given, *keys, fails=fails)
        return printed if fails else read_json(tmp_path / out / "summary.json")

    return call


@pytest.mark.parametrize("epsilon", [None, 0, 0.5])
@pytest.mark.parametrize("seed", range(5))
def test_hotspots_equal_brute_force(seed, epsilon):
    rng = np.random.default_rng(seed)
    points = np.vstack([rng.uniform(0, 8000, (80, 2)), rng.normal(3000, 500, (40, 2))])
    small, large = (1000 * math.sqrt(area / math.pi) for area in (1, 2))
    counts = [[sum(math.dist(a, b) <= radius for b in points) for radius in (small, large)] for a in points]
    order = sorted(
        range(120),
        key=lambda at: (
            (-counts[at][0], -counts[at][1]) if epsilon is None else -counts[at][0] - epsilon * counts[at][1]
        ),
    )
    expected = []
    for at in order:
        if all(math.dist(points[at], points[other]) >= 2 * large for other in expected):
            expected.append(at)
    assert [(at, *own) for at, _, *own in best_centres(points, 1.0, 4, epsilon)] == [
        (at, *counts[at]) for at in expected[:4]
    ]


def test_the_scores_cut_offs():
    assert [mitotic_score(count / 2) for count in (0, 7, 8, 14, 15)] == [1, 1, 2, 2, 3]


def test_a_slide_from_tissue_to_score(count, slide, tmp_path):
    summary = count(slide)
    top = summary["hotspots"][0]
    assert (summary["mitoses"], summary["mitotic_count"], summary["mitotic_score"]) == (19, 16, 3)
    assert (summary["tissue_mm2"], top["tissue_mm2"]) == pytest.approx((8.4, 2), rel=0.02)
    assert math.dist((top["x"], top["y"]), (1590, 490)) < 130
    assert "All tissue was searched" in (tmp_path / "out/report.html").read_text()
    features = read_json(tmp_path / "out/mitoses.geojson")["features"]
    shapes = [(each["properties"]["objectType"], shapely.geometry.shape(each["geometry"])) for each in features]
    found = sorted(
        (round(shape.centroid.x - 0.5), round(shape.centroid.y - 0.5)) for kind, shape in shapes if kind == "detection"
    )
    assert found == sorted(DENSE + SPARSE)
    assert shapes[19][1].area * 4e-6 == pytest.approx(2, rel=0.01)
    assert count(slide, "cutoffs=[9,12]")["mitotic_score"] == 1
    assert "other settings" in count(slide, "threshold=0.1", fails=True)


def test_the_score_goes_by_the_tissue_in_the_circle_and_too_little_gets_none(count, slide, tmp_path):
    def region(x1, y1, x2, y2):
        outer, hole = (shapely.geometry.box(*corners) for corners in ((x1, y1, x2, y2), (1480, 380, 1520, 420)))
        return write(tmp_path / "r.geojson", [{"type": "Feature", "geometry": shapely.geometry.mapping(outer - hole)}])

    summary = count(slide, f"region={region(1000, 0, 1650, 1000)}", out="half")
    assert (summary["mitoses"], summary["mitotic_score"], summary["searched"]) == (11, 3, "the drawn region")
    assert 1 < summary["hotspots"][0]["tissue_mm2"] < 1.5  # on a full circle, 11 would be a score of 2
    summary = count(slide, f"region={region(1450, 350, 1750, 650)}", out="small")
    assert (summary["mitotic_count"], summary["mitotic_score"]) == (15, None)
    assert "covers no tissue" in count(slide, f"region={region(9000, 0, 9500, 500)}", fails=True)
    assert "holds no polygon" in count(slide, f"region={write(tmp_path / 'none.geojson', {})}", fails=True)


def test_a_classifier_keeps_only_tumour(count, tmp_path):
    looks = {"Tumor": (130, 80, 170), "stroma": (120, 170, 120)}
    for name, colour in looks.items():
        (tmp_path / "patches" / name).mkdir(parents=True)
        for seed in range(12):
            Image.fromarray(tissue((128, 128), seed, colour)).save(tmp_path / "patches" / name / f"{seed}.png")
    keys = [
        "dataset=folders",
        f"dataset.path={tmp_path / 'patches'}",
        "model=svm",
        "image_size=128",
        "deployable=false",
    ]
    assert run([*keys, f"out={tmp_path / 'gate'}"]) == 0
    pixels = spotted(np.hstack([tissue((384, 384), 0, colour) for colour in looks.values()]), [(64, 64), (600, 200)])
    summary = count(write_slide(tmp_path / "b.tiff", pixels), f"tumour={tmp_path / 'gate'}")
    assert summary["searched_mm2"] == pytest.approx(summary["tissue_mm2"] / 2, rel=0.25)
    assert [each["x"] for each in summary["hotspots"]] == [64.5]


def test_a_stopped_job_resumes_even_from_a_torn_line(count, slide, tmp_path, monkeypatch):
    whole, log, calls, find = count(slide), tmp_path / "out/blocks.jsonl", [], Tiled.find
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[:-1]) + lines[-1][:-4])
    monkeypatch.setattr(Tiled, "find", lambda *arguments: calls.append(1) or find(*arguments))
    assert (count(slide), len(calls), len(lines) > 1) == (whole, 1, True)


def test_a_folder_goes_on_past_a_slide_with_no_resolution(count, tmp_path):
    pixels = spotted(tissue((400, 400)), [(100, 100)])
    write_slide(tmp_path / "in/a.tiff", pixels, mpp=None)
    write_slide(tmp_path / "in/b.tif", pixels)
    write_slide(tmp_path / "in/glass.tif", np.full_like(pixels, 245))
    assert "a.tiff: states no resolution. Give its µm per pixel with mpp=" in count(tmp_path / "in", fails=True)
    assert list(read_json(tmp_path / "out/summary.json")["slides"]) == ["b.tif", "glass.tif"]
    counted = count(tmp_path / "in", "mpp=2")["slides"].values()
    assert [(each["mitoses"], each["mitotic_score"]) for each in counted] == [(1, None), (1, None), (0, None)]


def test_unscanned_parts_are_glass_and_the_origin_is_the_corner_of_the_bounds(count, tmp_path, monkeypatch):
    """What OpenSlide gives for MRXS: a large canvas, stated bounds, and transparency where nothing was scanned."""
    canvas = Image.new("RGBA", (3000, 2000))
    canvas.paste(Image.fromarray(spotted(tissue((300, 500)), [(100, 200)])), (1000, 700))
    canvas.paste(Image.fromarray(spotted(tissue((300, 300)), [(100, 100)])), (0, 0))
    bounds = {"bounds-x": 1000, "bounds-y": 700, "bounds-width": 600, "bounds-height": 500, "mpp-x": 2}

    class Mirax(slides.openslide.ImageSlide):
        properties = {f"openslide.{key}": str(value) for key, value in bounds.items()}  # noqa: RUF012

    monkeypatch.setattr(slides.openslide, "OpenSlide", lambda _: Mirax(canvas))
    summary = count(write(tmp_path / "a.mrxs", ""))
    assert [(each["x"], each["y"]) for each in summary["hotspots"]] == [(100.5, 200.5)]
    assert (summary["mitoses"], summary["tissue_mm2"]) == (1, pytest.approx(0.6, rel=0.02))


def test_a_slide_with_no_pyramid_is_read_in_pieces(slide, monkeypatch):
    opened = slides.Slide(slide)
    whole = opened.read((0, 0, 2600, 1000), (1300, 500))
    monkeypatch.setattr(slides, "_MOST_READ_SIDE", 256)
    np.testing.assert_array_equal(opened.read((0, 0, 2600, 1000), (1300, 500)), whole)


def test_real_slides(count, real_data, tmp_path):
    skin, dicom = (slides.Slide(real_data / "slides" / name) for name in ("cmu-1-small-region.svs", "sm_image.dcm"))
    assert (skin.mpp, dicom.size) == (0.499, (50, 50))
    assert 0.3 < SearchedArea.of_tissue(skin)[0].mm2 < 0.8
    tcga = shutil.copy(real_data / "slides/tcga-cr-7395-01a-01-ts1.svs", tmp_path)
    assert "mpp=" in count(tcga, fails=True)


def test_qupaths_classes_decide_what_is_searched_and_our_own_have_colours(count, slide, tmp_path):
    def annotation(corners, **classification):
        geometry = shapely.geometry.mapping(shapely.geometry.box(*corners))
        return {"type": "Feature", "geometry": geometry, "properties": {"classification": classification}}

    drawn = [
        annotation((1000, 0, 2000, 1000), names=["Tumor", "Positive"]),
        annotation((1470, 0, 1530, 1000), name="Ignore*"),
        annotation((0, 0, 900, 1000), name="Stroma"),
    ]
    summary = count(slide, f"region={write(tmp_path / 'r.geojson', drawn)}")
    assert (summary["mitoses"], summary["searched_annotations"]) == (12, {"Tumor: Positive": 1})
    classes = [
        feature["properties"].get("classification")
        for feature in read_json(tmp_path / "out/mitoses.geojson")["features"]
    ]
    assert {len(classification["color"]) for classification in classes if classification} == {3}


def test_an_ensemble_searches_a_slide(bench, spot_run, slide, tmp_path):
    bench(
        "combine",
        f"runs=[{spot_run},{shutil.copytree(spot_run, tmp_path / 'twin')}]",
        "trust=true",
        f"out={tmp_path / 'both'}",
    )
    bench(
        "slide", f"run={tmp_path / 'both'}", "trust=true", "model_mpp=2", f"source={slide}", f"out={tmp_path / 'out'}"
    )
    assert read_json(tmp_path / "out/summary.json")["mitoses"] == len(DENSE + SPARSE)


@pytest.mark.parametrize(("most_detections", "needs_tiles"), [(1000, False), (3, True)])
def test_a_local_model_takes_whole_blocks_unless_they_fill_it_up(
    spot_run, slide, bench, tmp_path, monkeypatch, most_detections, needs_tiles
):
    folder = shutil.copytree(spot_run, tmp_path / "run")
    spec = read_json(folder / "model.json")
    spec["preprocessing"]["any_size"], spec["limits"]["max_detections"] = True, most_detections
    write(folder / "model.json", spec)
    widths, plain_run = [], Tiled.run
    monkeypatch.setattr(
        Tiled, "run", lambda self, pieces: widths.append([p.shape[1] for p in pieces]) or plain_run(self, pieces)
    )
    bench("slide", f"run={folder}", "trust=true", "model_mpp=2", f"source={slide}", f"out={tmp_path / 'out'}")
    assert read_json(tmp_path / "out/summary.json")["mitoses"] == len(DENSE + SPARSE)
    assert (max(map(len, widths)) > 50) == needs_tiles


def test_tiles_with_no_nucleus_are_passed_over(count, tmp_path, monkeypatch):
    pixels = np.full((600, 2000, 3), (225, 160, 200), np.uint8)  # collagen
    pixels[:, :500] = spotted(tissue((500, 600)), SPARSE[:1])
    seen, plain_run = [], Tiled.run
    monkeypatch.setattr(Tiled, "run", lambda self, tiles: seen.extend(tiles) or plain_run(self, tiles))
    summary = count(write_slide(tmp_path / "a.tiff", pixels))
    assert (summary["mitoses"], summary["searched_mm2"]) == (1, pytest.approx(4.8, rel=0.02))
    assert len(seen) <= 7 * 7
