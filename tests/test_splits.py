import numpy as np
import pytest
from helpers import load, make_yolo, read, sample, settings, texture, write, write_image
from PIL import Image, ImageEnhance

from bench.core.errors import UserError
from bench.data.folds import make_folds
from bench.data.loading import read_dataset
from bench.data.smears import write_demo
from bench.data.splits import Split, partition, save_splits


def ids(dataset, split):
    return {each.id for each in dataset.split(split)}


def own(root, *overrides):
    return load("dataset=yolo", f"dataset.path={root}", *overrides)


@pytest.mark.parametrize("seed", range(20))
def test_parts_are_whole_patients_in_their_shares_with_every_class(seed):
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(30), rng.integers(2, 12, 30))
    samples = [sample(at, 2 if p < 4 else int(rng.random() < 0.3), group=str(p)) for at, p in enumerate(patients)]
    parts = partition(samples, [0.6, 0.2, 0.2], 3, seed)
    assert sum(len({each.group for each in part}) for part in parts) == 30
    assert [len(part) / len(samples) for part in parts] == pytest.approx([0.6, 0.2, 0.2], abs=0.06)
    assert all({each.label for each in part} == {0, 1, 2} for part in parts)


def test_too_few_patients_cannot_be_split():
    samples = [sample(at, 0, group=str(min(at, 2))) for at in range(50)]
    assert all(partition(samples, [0.8, 0.1, 0.1], 1, 0))
    with pytest.raises(UserError, match="2 patients cannot fill 3"):
        partition(samples[1:], [0.8, 0.1, 0.1], 1, 0)


@pytest.mark.parametrize("extra", ["", "test: images/val\n"])
def test_a_given_val_becomes_the_test_set(tmp_path, extra):
    make_yolo(tmp_path, [("train", 10), ("val", 3)])
    write(tmp_path / "data.yaml", (tmp_path / "data.yaml").read_text() + extra)
    dataset = own(tmp_path)
    assert ids(dataset, "test") == {f"images/val/val{number}.jpg" for number in range(3)}
    assert {name.split("/")[1] for name in ids(dataset, "val")} == {"train"}
    assert any("Split by image" in note for note in dataset.notes)


def test_made_splits_follow_the_split_seed_and_can_be_reused(tmp_path):
    root = make_yolo(tmp_path / "set", [("train", 30)])
    first, other = own(root), own(root, "dataset.split_seed=1")
    assert [len(first.split(name)) for name in ("train", "val", "test")] == pytest.approx([19.5, 4.5, 6], abs=0.5)
    assert ids(own(root, "seed=5"), "test") == ids(first, "test") != ids(other, "test")
    save_splits([Split.of(other)], tmp_path / "split.json")
    assert own(root, f"dataset.split_file={tmp_path / 'split.json'}").fingerprints() == other.fingerprints()


def test_a_resized_copy_across_given_splits_is_reported(tmp_path):
    make_yolo(tmp_path)
    texture(1).resize((70, 56)).save(tmp_path / "images/test/test0.jpg", quality=60)
    leaks = [note for note in own(tmp_path).notes if note.startswith("Leak")]
    assert leaks == [
        "Leak: 1 pair of copies across splits: images/test/test0.jpg (test) and images/train/train1.jpg (train). "
        "`audit` also finds shifted views of one field."
    ]


def test_made_splits_keep_copies_together(tmp_path):
    make_yolo(tmp_path, [("train", 30)])
    for number in range(15):
        copy = ImageEnhance.Brightness(texture(number)).enhance(0.8).transpose(Image.Transpose(number % 7))
        copy.save(tmp_path / f"images/train/train{number + 15}.jpg")
    split = {each.id: each.split for each in own(tmp_path).samples}
    assert all(split[f"images/train/train{n}.jpg"] == split[f"images/train/train{n + 15}.jpg"] for n in range(15))


@pytest.mark.parametrize(
    "table",
    [
        "file,patient,lab\ntrain0.jpg,José,A\ntrain1.jpg,2,B\n",
        "Our cohort\r\n\r\nFile Name; Patient ID ;LAB;notes\r\nTRAIN0.JPG;José;A;a,b\r\n;;\r\ntrain1;2;B\r\n".encode(
            "cp1252"
        ),
        'site\timage\tcase\n"A"\timages\\train\\train0.jpg\tJosé\nB\t/old/images/train/train1.jpg\t2'.encode("utf-16"),
    ],
)
def test_metadata_as_spreadsheets_save_it(tmp_path, table):
    write(make_yolo(tmp_path, [("train", 2)]) / "meta.csv", table)
    samples = read("yolo", tmp_path, "dataset.metadata=meta.csv").samples
    assert [(each.group, each.domain) for each in samples] == [("José", "A"), ("2", "B")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,patient\ntrain0.jpg,1\n", "matches nothing for 1 image: images/train/train1.jpg"),
        ("file,patient\ntrain0.jpg,1\ntrain1.jpg,\n", "line 3: train1.jpg has no patient"),
        ("file,patient\ntrain0.jpg,1\ntrain1.jpg,1\ntrain0,2\n", "lines 2 and 4: disagree"),
        ("train0.jpg,1\n", "has no header row"),
    ],
)
def test_bad_metadata_names_the_cause(tmp_path, table, message):
    write(make_yolo(tmp_path, [("train", 2)]) / "meta.csv", table)
    with pytest.raises(UserError, match=message):
        read("yolo", tmp_path, "dataset.metadata=meta.csv")


def test_patterns_name_patients_and_labs(tmp_path):
    for seed, name in enumerate(["a/P1_north_1", "a/p1_north_2", "b/P2_south_1"]):
        write_image(tmp_path / f"{name}.png", seed)
    samples = read("folders", tmp_path, r"dataset.pattern=(?P<patient>P\d+)_(?P<lab>[a-z]+)").samples
    assert [(each.group, each.domain) for each in samples] == [("P1", "north"), ("P1", "north"), ("P2", "south")]
    with pytest.raises(UserError, match="matches nothing for 1 image: b/P2_south_1"):
        read("folders", tmp_path, "dataset.pattern=(.+)_north")


def test_a_patient_in_two_given_splits_is_reported(tmp_path):
    assert "Leak: the given splits share 2 patients: 0, 1." in own(make_yolo(tmp_path), r"dataset.pattern=(\d)").notes


@pytest.mark.parametrize(("cv", "count"), [(4, 4), ("domain", 2)])
def test_folds_test_every_image_once_and_never_divide_a_patient(smears, cv, count):
    source = settings(*smears)
    dataset = read_dataset(source)
    folds, by_id = make_folds(dataset, cv, source.dataset.splits, []), {each.id: each for each in dataset.samples}
    assert (len(folds), sorted(name for fold in folds for name in fold.test)) == (count, sorted(by_id))
    for fold in folds:
        patients = [{by_id[name].group for name in part} for part in (fold.train, fold.val, fold.test)]
        assert all(patients)
        assert sum(map(len, patients)) == 16
        assert {by_id[name].diagnosis for name in fold.test} == {"diseased", "normal"}
        assert cv != "domain" or not {by_id[n].domain for n in fold.test} & {
            by_id[n].domain for n in fold.train + fold.val
        }


def test_the_demo_is_seeded_and_marked_as_synthetic(tmp_path):
    demo = load("dataset=demo")
    assert (demo.synthetic, demo.classes) == (True, ("plasma_cell", "non_plasma_cell"))
    assert (len({each.group for each in demo.split("test")}), demo.notes) == (10, ())
    write_demo(tmp_path, {"train": 1}, varied=True)
    for each in read("yolo", tmp_path).samples:
        assert each.image.path.read_bytes() == next(s for s in demo.samples if s.id == each.id).image.path.read_bytes()
