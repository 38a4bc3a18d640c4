import numpy as np
from helpers import make_yolo, read_json, texture, write

from bench.data.copies import similar_pairs


def names(pairs):
    return {tuple(name.rsplit("/")[-1].split(".")[0] for name in pair["ids"]): pair["kind"] for pair in pairs}


def test_an_audit_finds_what_was_planted(bench, tmp_path):
    root, other = make_yolo(tmp_path / "set", [("train", 12), ("val", 3), ("test", 4)]), tmp_path / "other"
    write(root / "images/val/val0.jpg", (root / "images/train/train0.jpg").read_bytes())
    texture(1).resize((200, 160)).save(root / "images/test/test1.jpg")
    write(root / "labels/test/test1.txt", "1 0.5 0.5 0.2 0.25\n" * 2)
    field = texture(99, (200, 160)).resize((400, 320))
    field.crop((0, 0, 320, 240)).save(root / "images/train/train2.jpg")
    field.crop((60, 40, 380, 280)).save(root / "images/test/test2.jpg")
    write(root / "images/train/train3.jpg", "not an image")
    write(root / "images/train/train4.jpg", (root / "images/train/train4.jpg").read_bytes()[:1500])
    (root / "labels/train/train5.txt").unlink()
    (other / "a").mkdir(parents=True)
    texture(6).rotate(90, expand=True).save(other / "a/reused.png")
    texture(77).save(other / "a/new.png")

    keys = ["dataset=yolo", f"dataset.path={root}", "dataset.pattern=(.)", "against=folders", f"against.path={other}"]
    bench("audit", *keys, f"out={tmp_path / 'out'}")
    audit = read_json(tmp_path / "out/audit.json")
    assert names(audit["copies_across_splits"]) == {
        ("train0", "val0"): "exact",
        ("test1", "train1"): "near",
        ("test2", "train2"): "shifted",
    }
    assert names(audit["conflicting_labels"]) == {("test1", "train1"): "near"}
    assert names(audit["reused"]) == {("train6", "reused"): "turned"}
    assert [each["id"][-10:] for each in audit["unreadable"]] == ["train3.jpg", "train4.jpg"]
    assert audit["finding_counts"] == {"repeated": 1, "no_label_file": 1}
    assert (audit["shared_groups"], audit["splits"]["test"]["cells"]) == ({"t": ["test", "train"]}, {"a": 3, "b": 1})
    assert (tmp_path / "out/report.html").read_text().count("data:image/jpeg") == 10


def test_hashing_finds_what_comparing_all_pairs_does():
    rng = np.random.default_rng(0)
    spectra = rng.normal(size=(3000, 20, 20)).astype(np.float32)
    spectra[:200] = spectra[200:400] + 0.25 * spectra[:200]
    spectra /= np.linalg.norm(spectra, axis=(1, 2), keepdims=True)
    flat = spectra.reshape(3000, -1)
    assert set(similar_pairs(spectra)) == set(map(tuple, np.argwhere(np.triu(flat @ flat.T, 1) >= 0.9).tolist()))


def test_bccds_known_faults(bench, real_data, tmp_path):
    bench("audit", "dataset=bccd", f"out={tmp_path}")
    audit = read_json(tmp_path / "audit.json")
    leaks = names(audit["copies_across_splits"])
    assert leaks["BloodImage_00037", "BloodImage_00038"] == "near"
    assert {"00205", "00229", "00233", "00249"} <= {name[-5:] for pair in leaks for name in pair}
    assert len(leaks) < 45
    assert [each["id"][-9:-4] for each in audit["findings"] if each["kind"] == "empty_box"] == ["00338", "00343"]
