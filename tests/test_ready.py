"""The trained models that ship in the package."""

import re

import cv2
import numpy as np
import pytest
from helpers import folder_of, load, read_csv, read_json

import bench as cellbench
from bench.runs.ready import READY, ready_models
from bench.serve.page import colours_for


def test_they_are_small_and_hold_no_image_label_or_local_path():
    files = [file for file in READY.rglob("*") if file.is_file()]
    assert sum(file.stat().st_size for file in files) <= 30e6
    assert {file.suffix for file in files} == {".md", ".json", ".safetensors"}
    for file in files:
        if file.suffix == ".json":
            text = re.sub(r'"marker": .*', "", file.read_text())  # the one file by which a dataset's folder is known
            assert not re.search(r'\.(jpg|png|bmp)"|[ ="]/(tmp|home|work|root)/', text), file


@pytest.mark.parametrize("name", ["blood", "leukocytes"])
def test_each_has_a_card_and_is_offered_where_no_run_is_given(bench, name):
    card = (READY / name / "README.md").read_text()
    assert all(part in card for part in ("cannot name blasts", "licence", "experiment=ready_", "Zheng"))
    printed = bench("predict", "source=.", fails=True)
    assert f"run=zoo:{name}" in printed
    assert ready_models()[f"zoo:{name}"] in printed
    assert "dataset=pcmmd" in printed


def test_an_unknown_name_lists_the_ready_ones(bench, smears):
    assert "run=zoo:blood" in bench("predict", "run=zoo:marrow", f"source={folder_of(smears) / 'images'}", fails=True)


def test_blood_counts_an_unseen_lab_with_no_network_and_names_its_limits(bench, real_data, tmp_path):
    photos = sorted((real_data / "zheng_wbc/Dataset 2").glob("*.bmp"))[:8]
    (tmp_path / "smear").mkdir()
    for photo in photos:
        (tmp_path / "smear" / photo.name).write_bytes(photo.read_bytes())
    printed = bench("predict", "run=zoo:blood", f"source={tmp_path / 'smear'}", f"out={tmp_path / 'out'}")
    cells = read_csv(tmp_path / "out/detections.csv")
    white = [cell["file"] for cell in cells if cell["class"] not in ("RBC", "platelet")]
    assert sorted(white) == [photo.name for photo in photos]  # each holds one
    assert sum(cell["class"] == "RBC" for cell in cells) > 3 * len(photos)
    assert "blasts" in printed
    assert not any(patient["settled"] for patient in read_json(tmp_path / "out/summary.json")["patients"].values())


def test_blood_counts_alike_over_a_factor_of_six(real_data):
    model = cellbench.load("zoo:blood")
    tested = load("dataset=txl_pbc", f"data_root={real_data}").split("test")[:6]
    for zoom in (0.5, 3):
        images = [
            cv2.resize(cv2.imread(str(sample.image.path))[..., ::-1], None, None, zoom, zoom) for sample in tested
        ]
        found = sum(len(model.predict(image).photos[0].cells) for image in images)
        assert found == pytest.approx(sum(len(sample.boxes) for sample in tested), rel=0.2)


def test_leukocytes_names_cells_of_its_own_lab(real_data):
    model, dataset = cellbench.load("zoo:leukocytes"), load("dataset=pbc_subset", f"data_root={real_data}")
    samples = dataset.split("test")[::10]
    called = [model.predict(sample.image.path).photos[0].cells[0].label for sample in samples]
    assert np.mean([name == dataset.classes[sample.label] for name, sample in zip(called, samples, strict=True)]) > 0.85


def test_each_class_of_the_blood_model_has_a_colour_of_its_own():
    classes = read_json(READY / "blood/model.json")["classes"]
    assert len(set(colours_for(classes))) == len(classes)
