import http.server
import importlib.metadata
import json
import runpy
import shutil
import threading
from collections import Counter
from functools import partial

import msgspec
import numpy as np
import pytest
import tifffile
from helpers import QUICK, folder_of, load, read, read_csv, read_json, settings, write
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from spots import SPOTS, spotted, tissue

import bench as cellbench
from bench.core.dataset import Boxes, ImageRef, Sample
from bench.core.errors import UserError
from bench.core.geometry import centres
from bench.core.model import Preprocessing, StainTarget, Tiling
from bench.core.predictions import Detections
from bench.core.protocol import Protocol, Thresholds
from bench.data.folds import make_folds
from bench.data.loading import read_dataset
from bench.data.settings import Download
from bench.imaging.tiles import merge_seams, tile_grid
from bench.inference.loading import Loader
from bench.runs.folder import RunFolder
from bench.scoring.centres import CentreRecords
from bench.training.augment import Augmenter
from bench.training.loader import BatchKey
from bench.training.tile_loader import TileBatches, TilePlan

# Its package would import a medical imaging stack; this one file needs only scikit-learn.
OFFICIAL = runpy.run_path(str(importlib.metadata.distribution("evalutils").locate_file("evalutils/scorers.py")))[
    "score_detection"
]


def boxes_on(points, half=15):
    points = np.reshape(points, (-1, 2))
    return np.hstack([points - half, points + half])


def centre_records(truth, found, scores, radius=7.5):
    samples = [
        Sample(str(at), ImageRef(None, (1000, 1000), mpp=1.0), Boxes.of(boxes_on(own), [0] * len(own)), radius=radius)
        for at, own in enumerate(truth)
    ]
    predicted = [Detections.of(boxes_on(own, 4), each, [0] * len(own)) for own, each in zip(found, scores, strict=True)]
    return CentreRecords(samples, predicted, ["mitosis"], Protocol())


@hypothesis_settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([15, 40, 120]))
def test_the_centre_rule_equals_the_official_one_at_every_threshold(seed, extent):
    rng = np.random.default_rng(seed)
    truth, found = ([rng.uniform(0, extent, (rng.integers(most), 2)) for _ in range(3)] for most in (8, 14))
    scores = [rng.integers(1, 6, len(own)) / 5 for own in found]
    records = centre_records(truth, found, scores)
    for threshold in (0.2, 0.6, 1.0):
        records.thresholds = [Thresholds(threshold)]
        official = [
            OFFICIAL(ground_truth=own.tolist(), predictions=said[each >= threshold].tolist(), radius=7.5)
            for own, said, each in zip(truth, found, scores, strict=True)
        ]
        hits, kept, cells = records.counts()[..., 0]
        assert [(each.true_positives, each.false_positives, each.false_negatives) for each in official] == list(
            zip(hits, kept - hits, cells - hits, strict=True)
        )
        assert records.confusion()[0, 0] == hits.sum()


def test_the_rule_goes_by_file_order_and_froc_by_area():
    records = centre_records([[(0, 0), (10, 0)]], [[(4, 0), (-7.5, 0), (500, 500)]], [[0.9, 0.8, 0.95]])
    assert records.scores()["recall"] == 0.5  # the first cell takes the one that the second needed
    assert records.details().values["iou_f1"] == 0
    np.testing.assert_allclose(records.froc(), [[1, 1, 2], [0, 0.5, 0.5]])


@pytest.fixture
def midog(real_data, tmp_path):
    """The real labels and split. Two images are there, in their real size."""
    folder = tmp_path / "midogpp"
    for name in ("MIDOG++.json", "datasets_xvalidation.csv"):
        write(folder / name, (real_data / "midog_annotations" / name).read_bytes())
    for name, per_unit, unit in (("001", 1e4 / 0.23, "CENTIMETER"), ("002", 25400 / 0.25, "INCH")):
        blank = np.broadcast_to(np.uint8(200), (5412, 7215, 3))
        tifffile.imwrite(
            folder / f"{name}.tiff", blank, resolution=(per_unit, per_unit), resolutionunit=unit, compression="zstd"
        )
    return [f"data_root={tmp_path}"]


def test_midog_as_released(bench, midog):
    dataset = read_dataset(settings("dataset=midogpp", *midog))
    assert Counter(each.split for each in dataset.samples) == {"train": 392, "test": 111}
    assert sum(len(each.boxes) for each in dataset.samples) == 11_937
    assert sum(len(each.hard_negatives) for each in dataset.samples) == 14_349
    assert sum(len(each.boxes) == 0 for each in dataset.samples) == 28
    assert min(each.boxes.xyxy.min(initial=0) for each in dataset.samples) < 0
    assert [each.radius for each in dataset.samples[:3]] == pytest.approx([7.5 / 0.23, 30, 7.5 / 0.2263], rel=1e-3)
    tumours = {each.domain for each in dataset.samples}
    assert (len(tumours), "canine lymphosarcoma" in tumours) == (7, True)

    first = settings("dataset=midog21", *midog)
    dataset = read_dataset(first)
    assert sum(len(each.boxes) for each in dataset.samples) == 1721
    assert Counter(each.domain for each in dataset.samples) == dict.fromkeys(
        ["Hamamatsu XR", "Hamamatsu S360", "Aperio CS2"], 50
    )
    scanner = {each.id: each.domain for each in dataset.samples}
    for fold in make_folds(dataset, "domain", first.dataset.splits, []):
        assert len({scanner[name] for name in fold.test} - {scanner[name] for name in fold.train + fold.val}) == 1
    assert "lacks 148 images" in bench("dataset=midog21", *midog, fails=True)


def test_a_large_download_must_be_asked_for_and_goes_on_where_it_stopped(frames, tmp_path):
    served, asked = tmp_path / "served", []
    labels = read_json(folder_of(frames) / "labels.json")
    labels["images"] = [image | {"file_name": f"{image['id']:03}.tiff"} for image in labels["images"]]
    write(served / "labels.json", labels)
    write(served / "datasets_xvalidation.csv", "Slide;Dataset\n1;train\n2;test\n")
    write(served / "Setup.ipynb", json.dumps(["{'71': '001.tiff',", "'72': '002.tiff',", "'79': '151.tiff'}"]))
    tifffile.imwrite(served / "71", tissue((300, 240)), resolution=(2e4, 2e4), resolutionunit="CENTIMETER")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address, real = (
            f"http://127.0.0.1:{server.server_port}",
            settings("dataset=midog21", f"data_root={tmp_path / 'data'}"),
        )
        files = tuple(Download(f"{address}/{file.name}", save_as=file.name) for file in served.glob("*.*"))
        source = real.source(real.dataset.replace(downloads=files, image_address=address + "/{}"))
        with pytest.raises(UserError, match="add download=true"):
            read_dataset(source)
        assert not asked
        with pytest.raises(UserError, match=r"002\.tiff could not be downloaded"):
            read_dataset(source := msgspec.structs.replace(source, download=True))
        shutil.copyfile(served / "71", served / "72")
        assert [each.image.mpp for each in read_dataset(source).samples] == [0.5, 0.5]
        server.shutdown()
    assert (asked.count("/71"), asked.count("/79")) == (1, 0)


def test_atypia14_is_split_by_case(real_data):
    dataset = read_dataset(settings("dataset=atypia14"))
    assert [sorted({each.group for each in dataset.split(name)}) for name in ("val", "test")] == [
        ["H07", "H11"],
        ["H10", "H14", "H15", "H17"],
    ]
    assert [sum(len(each.boxes) for each in dataset.split(name)) for name in ("train", "val", "test")] == [567, 59, 117]


def test_images_with_no_resolution_are_refused(frames):
    with pytest.raises(UserError, match=r"dataset\.mpp="):
        read("midog", folder_of(frames))


@pytest.mark.parametrize("mpp", [0.5, 0.8])
def test_tiles_are_balanced_and_their_boxes_lie_on_the_cells(frames, mpp):
    samples, options = load(*frames).split("train"), settings(*frames, "augment=flips", "augment.lamp=0")
    plan = TilePlan(samples, options.tiles, 8, seed=0)
    spots = [spot for batch in plan.batches(0) for spot in batch]
    on = Counter(
        kind
        for spot in spots
        for kind, boxes in (("cell", samples[spot.image].boxes.xyxy), ("hard", samples[spot.image].hard_negatives))
        if (centres(boxes) == (spot.x, spot.y)).all(axis=1).any()
    )
    assert [on[kind] / len(spots) for kind in ("cell", "hard")] == pytest.approx([0.5, 0.3], abs=0.01)
    batches = TileBatches(
        samples, Preprocessing(128, tiling=Tiling(mpp, 48, 0.5)), Augmenter(options.augment), 0, zoom=0.2
    )
    images, targets = batches[BatchKey(0, spots[:60], 96, False)]
    assert images.shape == (60, 96, 96, 3)
    assert isinstance(batches.preprocessor.cache[samples[0].image], np.memmap)
    whole = [
        (at, box) for at, own in enumerate(targets.boxes.numpy()) for box in own if box.min() > 1 and box.max() < 95
    ]
    assert len(whole) > 15
    for at, box in whole:
        x, y = centres(box).astype(int)
        assert images[at, y, x].tolist() == [10, 10, 70]
        assert box[2] - box[0] == pytest.approx(30 * 0.5 / mpp, rel=0.25)


def test_a_training_tile_has_the_stain_that_its_whole_image_gets_in_prediction(frames):
    samples, options = load(*frames).split("train"), settings(*frames, "augment=none")
    preprocessing = Preprocessing(128, stain=StainTarget((1.0, 2.0, 0.8)), tiling=Tiling(0.5, 48, 0.5))
    batches = TileBatches(samples, preprocessing, Augmenter(options.augment), 0, zoom=0)
    spots = next(TilePlan(samples, options.tiles, 16, seed=0).batches(0))
    for spot, tile in zip(spots, batches[BatchKey(0, spots, 32, False)][0].numpy(), strict=True):
        whole = batches.preprocessor.of_file(samples[spot.image].image).pixels
        assert {tuple(colour) for colour in tile.reshape(-1, 3)} <= {tuple(colour) for colour in whole.reshape(-1, 3)}


@pytest.mark.usefixtures("no_last_checkpoint")
def test_a_detector_learns_from_tiles(bench, frames, tmp_path):
    recipe = ["image_size=128", "tiles.side=64", "tiles.per_cell=2", "batch_size=8", "trainer.max_epochs=10"]
    bench(*frames, *QUICK, *recipe, "augment=flips", "trainer.validations=2", "trainer.ema=0.8", f"out={tmp_path}")
    assert read_json(tmp_path / "metrics.json")["test"]["f1"] > 0.6  # an untrained one scores under 0.1


def test_mining_finds_the_false_alarms(frames, spot_run):
    samples = load(*frames).split("train")
    plan = TilePlan(samples, settings(*frames).tiles, 8, seed=0)
    plan.mine(Loader(trust=True).load(RunFolder(spot_run)), 1)
    np.testing.assert_allclose(sorted(plan.mined.tolist()), sorted(plan.listed.tolist()), atol=1)


def test_a_cell_on_a_seam_counts_once(spot_run):
    points = np.array([(x + y // 37, y + x // 41) for x in range(20, 560, 41) for y in range(20, 420, 37)])
    found = cellbench.load(spot_run, trust=True).predict(spotted(tissue((600, 450)), points)).photos[0].cells
    distances = np.linalg.norm(centres(np.array([cell.box for cell in found]))[:, None] - points, axis=2)
    assert sorted(distances.argmin(axis=1)) == list(range(len(points)))

    left, right = tile_grid((208, 128), 128, 48)  # each puts the centre on the other's side
    seen = [
        tile.claims(Detections.of(boxes_on((x - tile.region[0], 50)), [0.5], [0]))
        for tile, x in ((left, 107), (right, 101))
    ]
    assert len(merge_seams(seen).scores) == 1


def test_the_cascade_learns_to_drop_look_alikes_resumes_and_joins_a_board(bench, frames, tmp_path):
    stages = [
        "model=cascade",
        "model.detector=yolov8n",
        "+model.first.model.family=spots.DarkSpots",
        "model.classifier=linear",
    ]
    command = [
        *frames,
        *QUICK,
        *SPOTS,
        *stages,
        "model.second.image_size=60",
        "model.second.augment=none",
        f"out={tmp_path / 'run'}",
    ]
    bench(*command)
    run = RunFolder(tmp_path / "run")
    alone, both = run.read_metrics().tested.breakdowns["stage"].values()
    assert (alone["f1"], both["f1"]) == (0.8, 1)
    assert "FROC" in run.report.read_text()
    found = next(iter(run.read_predictions()["test"].images.values()))
    np.testing.assert_allclose(found.scores, np.sqrt(found.stages.prod(axis=1)), atol=1e-5)
    learnt_from = read_json(run.members()[1].split)["folds"][0]["train"]
    assert {name[:5] for name in learnt_from} == {"case0", "case1", "case2"}

    metrics = run.read_metrics()
    run.metrics.unlink()
    shutil.rmtree(run.members()[1].path)
    assert "detector is already finished" in bench(*command)
    assert run.read_metrics() == metrics

    bench(
        "predict",
        f"run={run.path}",
        f"source={folder_of(frames) / 'case4_12.png'}",
        "trust=true",
        f"out={tmp_path / 'seen'}",
    )
    assert len(read_csv(tmp_path / "seen/detections.csv")) == 4
    assert "Ranked by test F1" in bench(
        "submit", f"run={run.path}", "name=two", "trust=true", f"boards={tmp_path / 'boards'}"
    )
    assert "recomputed 1 row" in bench(
        "verify", f"boards={tmp_path / 'boards'}", f"data_root={folder_of(frames).parent}"
    )
