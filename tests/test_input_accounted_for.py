"""Every file and folder that was given is used, or named with the reason."""

import io

import cv2
import numpy as np
import pandas
import pytest
import tifffile
from helpers import folder_of, make_cell_folders, make_yolo, read, read_csv, read_json, write, write_image
from PIL import Image

import bench as cellbench
from bench.core.errors import UserError
from bench.data.sources import PHOTO_SUFFIXES, list_sources
from bench.imaging.photo import Photo


@pytest.fixture
def photos(smears):
    return [file.read_bytes() for file in sorted((folder_of(smears) / "images/test").glob("*.jpg"))]


def voc(name, box=(10, 10, 30, 30)):
    corners = "".join(
        f"<{key}>{value}</{key}>" for key, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return (
        f"<annotation><filename>{name}</filename><object><name>a</name><bndbox>{corners}</bndbox></object></annotation>"
    )


@pytest.mark.parametrize("seed", range(40))
def test_whatever_is_put_in_a_source_folder_is_used_or_named(tmp_path, seed):
    rng, made = np.random.default_rng(seed), [write(tmp_path / "P0/first.jpg", b"x")]
    for number in range(6):
        folders = rng.choice(["P1", "P2", "images", "DCIM", "labels", "día 2"], rng.integers(3))
        path = tmp_path.joinpath(*folders, f"n{number}{rng.choice(['.jpg', '.HEIC', '.jfif', '.dng', '.pdf', ''])}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if rng.random() < 0.2:
            path.symlink_to(tmp_path / "gone")
        else:
            path.write_bytes(b"x")
        made.append(path)
    listing = list_sources(tmp_path, PHOTO_SUFFIXES, "photo")
    used = [source.path for source in listing.sources]
    assert len(set(used)) == len(used)
    assert [path for path in made if path not in used and path.name not in " ".join(listing.notes)] == []


def test_an_empty_folder_and_a_dangling_link_are_incomplete_rows(bench, detector_run, photos, tmp_path):
    write(tmp_path / "in/P1/a.jpg", photos[0])
    (tmp_path / "in/P2").mkdir()
    (tmp_path / "in/P3").symlink_to(tmp_path / "gone")
    bench("predict", f"run={detector_run}", f"source={tmp_path / 'in'}", f"out={tmp_path / 'out'}", fails=True)
    patients = read_json(tmp_path / "out/summary.json")["patients"]
    assert {name: row["complete"] for name, row in patients.items()} == {"P1": True, "P2": False, "P3": False}


def test_strays_wrappers_and_our_own_output_are_no_patients(bench, detector_run, photos, tmp_path, monkeypatch):
    for name, photo in zip(("images/P1/a.jpg", "images/P2/a.jpg", "stray.jpg"), photos, strict=False):
        write(tmp_path / name, photo)
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        assert "stray.jpg" in bench("predict", f"run={detector_run}", "source=.")
    tables = list(tmp_path.glob("runs/*/patients.csv"))
    assert [[row["patient"] for row in read_csv(table)] for table in tables] == [["P1", "P2"]] * 2


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_twelve_bits_in_sixteen_count_as_eight_do(detector_run, photos, tmp_path, suffix):
    pixels = np.asarray(Image.open(io.BytesIO(photos[0])))
    cv2.imwrite(str(deep := tmp_path / f"deep{suffix}"), pixels[..., ::-1].astype(np.uint16) * 16)
    plain, read_deep = cellbench.load(detector_run).predict([pixels, deep]).photos
    assert plain.counts == read_deep.counts != {}


def test_a_tiff_with_fields_as_pages_is_refused(detector_run, tmp_path):
    fields = np.random.default_rng(0).integers(0, 255, (10, 64, 64, 3), np.uint8)
    tifffile.imwrite(tmp_path / "fields.tif", fields, photometric="rgb")
    assert "10" in cellbench.load(detector_run).predict(tmp_path / "fields.tif").photos[0].error.partition(".tif")[2]


def test_imagejs_and_omes_resolutions_are_read(tmp_path):
    pixels, sizes = np.zeros((64, 64, 3), np.uint8), {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    tifffile.imwrite(tmp_path / "imagej.tif", pixels, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, photometric="rgb", metadata=sizes)
    assert [Photo.of(file).ref.mpp for file in tmp_path.iterdir()] == [0.25, 0.25]


def test_the_readers_take_every_ending_that_predict_takes(tmp_path):
    for at, name in enumerate(["a/1.jfif", "a/2.JPE", "a/3.jpg", "b/4.gif", "b/5.avif", "b/6.webp"]):
        write_image(tmp_path / name, at)
    assert len(read("folders", tmp_path).samples) == 6


def test_darknets_lists_give_the_splits(tmp_path):
    for seed, split in enumerate(("train", "valid", "test")):
        write_image(tmp_path / f"obj_{split}_data/f{seed}.jpg", seed)
        write(tmp_path / f"obj_{split}_data/f{seed}.txt", "0 0.5 0.5 0.2 0.2")
        write(tmp_path / f"{split}.txt", f"data/obj_{split}_data/f{seed}.jpg\n")
    write(tmp_path / "obj.names", "cell\n")
    write(
        tmp_path / "obj.data",
        "classes = 1\nnames = data/obj.names\n"
        + "".join(f"{split} = data/{split}.txt\n" for split in ("train", "valid", "test")),
    )
    assert {sample.image.path.stem: sample.split for sample in read("yolo", tmp_path).samples} == {
        "f0": "train",
        "f1": "val",
        "f2": "test",
    }


def test_percent_encoded_labels_are_joined_and_a_stale_class_list_is_an_error(tmp_path):
    make_yolo(tmp_path)
    (tmp_path / "images/train/train0.jpg").rename(tmp_path / "images/train/célula 1.jpg")
    (tmp_path / "labels/train/train0.txt").rename(tmp_path / "labels/train/c%C3%A9lula%201.txt")
    assert all(len(sample.boxes) == 1 for sample in read("yolo", tmp_path).samples)
    write(tmp_path / "labels/classes.txt", "b\na\n")
    with pytest.raises(UserError, match=r"classes\.txt"):
        read("yolo", tmp_path)


def test_one_patients_labels_never_go_to_anothers_photo(bench, tmp_path):
    for seed, patient in enumerate(("P1", "P2")):
        write_image(tmp_path / patient / "IMG_1.jpg", seed)
        write(tmp_path / patient / "IMG_1.xml", voc("IMG_1.jpg"))
    write(tmp_path / "people.csv", "file,patient,diagnosis\nP1/IMG_1.jpg,Ana,diseased\n")
    with pytest.raises(UserError, match="P2/IMG_1"):
        read("voc", tmp_path, "dataset.metadata=people.csv")
    (tmp_path / "P1/IMG_1.jpg").unlink()
    assert "P1" in bench("dataset=voc", f"dataset.path={tmp_path}", fails=True)


def test_a_table_is_not_taken_for_the_folders_beside_it(tmp_path):
    table = write(make_cell_folders(tmp_path, count=3) / "labels.csv", "file,label\nsmall/small0.png,x\n")
    with pytest.raises(UserError, match=r"labels\.csv"):
        read("folders", table)


def test_label_studios_and_ultralytics_files_are_read_as_their_makers_read_them(tmp_path):
    write_image(tmp_path / "coco/a.jpg")
    images, categories = [{"id": 0, "file_name": "a.jpg", "width": None, "height": None}], [{"id": 0, "name": "a"}]
    write(tmp_path / "coco/result.json", {"images": images, "annotations": [], "categories": categories})
    assert read("coco", tmp_path / "coco/result.json").samples[0].size == (100, 80)

    root = make_yolo(tmp_path / "datasets/cells")
    (root / "data.yaml").unlink()
    outer = write(tmp_path / "cells.yaml", "path: cells\ntrain: images/train\nval: images/val\nnc: 2\n")
    assert (len(read("yolo", outer).split("train")), len(read("yolo", outer).classes)) == (4, 2)
    write(root / "val.txt", "C:\\Users\\ana\\cells\\images\\val\\val1.jpg\n")
    write(root / "data.yaml", "train: images/train\nval: C:\\Users\\ana\\cells\\val.txt\nnames: [a]\n")
    assert [sample.image.path.name for sample in read("yolo", root).split("val")] == ["val1.jpg"]
    write(root / "data.yaml", "train: images/train\nval: images/val\nnames:\n  0: a\n  1:\n")
    with pytest.raises(UserError, match=r"data\.yaml"):
        read("yolo", root)


@pytest.mark.parametrize(
    ("reader", "name", "content", "named"),
    [
        ("coco", "boxes.csv", "file,x1,y1,x2,y2,class\na.jpg,1,2,30,40,cell\n", "CSV"),
        ("voc", "annotations.xml", '<annotations><version>1.1</version><image name="a.jpg"/></annotations>', "CVAT"),
        ("yolo", "a.txt", "0 0.5 0.5 0.2 0.2 0.93\n", "confidence"),
    ],
)
def test_a_file_of_another_format_is_named_as_such(tmp_path, reader, name, content, named):
    write_image(tmp_path / "a.jpg")
    file = write(tmp_path / name, content)
    with pytest.raises(UserError, match=named):
        read(reader, file if reader == "coco" else tmp_path, "dataset.classes=[cell]")


def test_a_spreadsheet_names_the_patients_and_other_headings_are_named(tmp_path):
    names = [file.name for file in make_yolo(tmp_path).rglob("*.jpg")]
    pandas.DataFrame({"File": names, "Patient": range(8)}).to_excel(tmp_path / "people.xlsx", index=False)
    assert {sample.group for sample in read("yolo", tmp_path, "dataset.metadata=people.xlsx").samples} == set(
        "01234567"
    )
    write(tmp_path / "people.csv", "bild,person\ntrain0.jpg,1\n")
    with pytest.raises(UserError, match="bild"):
        read("yolo", tmp_path, "dataset.metadata=people.csv")


def test_a_float_tiff_is_read(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.full((40, 40, 3), 0.8, np.float32), photometric="rgb")
    assert Photo.of(tmp_path / "a.tif").view(40).mean() == 204
