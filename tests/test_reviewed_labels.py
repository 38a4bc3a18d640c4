"""What `predict labels=` and the review page write is a dataset, which says which photos were reviewed."""

import pytest
from helpers import read, write, write_image

from bench.core.errors import UserError
from bench.data.labelled_photos import Label, LabelledPhoto, dataset_files

BOX, OTHER_BOX = (10.0, 10.0, 30.0, 40.0), (50.0, 20.0, 70.5, 44.5)


@pytest.fixture
def folder(tmp_path):
    """Three photos that nobody has reviewed, and one in which a person has confirmed a cell and rejected a box."""
    photos = [LabelledPhoto(f"P{at}/a.jpg", f"P{at}", (100, 80), [Label("a", OTHER_BOX)]) for at in range(3)]
    labels = [Label("b", BOX, is_confirmed=True), Label("a", OTHER_BOX)]
    photos.append(LabelledPhoto("=P3/a.jpg", "=P3", (100, 80), labels, rejected=[(80, 50, 95, 70)]))
    for name, content in dataset_files(["a", "b"], photos):
        write(tmp_path / name, content)
    for seed, photo in enumerate(photos):
        write_image(tmp_path / "images" / photo.name, seed)
    return tmp_path


def confirmed_by_patient(dataset):
    return {it.group: None if it.confirmed is None else len(it.confirmed) for it in dataset.samples}


def test_a_photo_counts_once_it_is_marked_or_its_labels_are_edited(folder):
    assert confirmed_by_patient(read("yolo", folder)) == {"=P3": 2}
    write(folder / "reviewed.csv", (folder / "reviewed.csv").read_text().replace("P0,no", "P0,Yes"))
    write(folder / "labels/P1/a.txt", "1 0.5 0.5 0.2 0.2\n")
    dataset = read("yolo", folder)
    assert confirmed_by_patient(dataset) == {"=P3": 2, "P0": None, "P1": None}
    assert "1 photo that nobody reviewed left out: images/P2/a.jpg" in " ".join(dataset.notes)


def test_labels_that_nobody_reviewed_are_called_the_models(folder):
    write(folder / "reviewed.csv", "file;reviewed\r\nP0/a.jpg;FALSE\r\nP9/b.jpg;TRUE\r\n")
    notes = " ".join(read("yolo", folder).notes)
    assert ("All photos are model-labelled" in notes, "P9/b.jpg" in notes) == (True, True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("P0/a.jpg,maybe", "line 2: `reviewed` is 'maybe'"),
        ("P0/a.jpg,yes\nP0/a.jpg,no", "line 3: contradicts line 2"),
        ("a.jpg,yes", "line 2: could mean"),
    ],
)
def test_an_unclear_row_is_named(folder, rows, message):
    write(folder / "reviewed.csv", f"file,reviewed\n{rows}\n")
    with pytest.raises(UserError, match=message):
        read("yolo", folder)
