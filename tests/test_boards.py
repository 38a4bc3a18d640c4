import csv
import gzip
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import QUICK, REPOSITORY, coco_results, load, make_cell_folders, read_json, write

from bench.cli.main import run
from bench.config.invocation import Invocation
from bench.leaderboard.privacy import public_command

OUTSIDE = ["licence=MIT", "pretraining=nothing", "command=python /home/ada/work/train.py --fast"]


def outside_files(folder, dataset, noise):
    files = {
        key: write(folder / f"{split}.json", coco_results(dataset, split, noise))
        for key, split in (("predictions", "test"), ("val_predictions", "val"))
    }
    return [f"{key}={file}" for key, file in files.items()]


@pytest.fixture(scope="module")
def published(smears, detector_run, tmp_path_factory):
    """A lab's private board: one trained entry and three outside ones."""
    root = tmp_path_factory.mktemp("lab")
    data = shutil.copytree(smears[1].split("=")[1], root / "data/marrow").parent
    keys = ["submit", f"boards={root / 'leaderboards'}", f"data_root={data}"]
    assert run([*keys, f"run={detector_run}", "name=ours"]) == 0
    for name, noise in {"exact": 0, "close": 0.02, "rough": 0.3}.items():
        assert run([*keys, "board=marrow", f"name={name}", *outside_files(root, load(*smears), noise), *OUTSIDE]) == 0
    return root


@pytest.fixture
def lab(published, tmp_path, monkeypatch):
    shutil.copytree(published, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_DATA", "data")
    return Path("leaderboards/marrow")


def edit(file, change):
    packed = file.suffix == ".gz"
    content = json.loads(gzip.decompress(file.read_bytes()) if packed else file.read_bytes())
    change(content)
    write(file, gzip.compress(json.dumps(content).encode()) if packed else content)


def test_verify_needs_no_images_and_no_torch(lab):
    shutil.rmtree("data/marrow/images")
    program = "import sys; sys.modules['torch'] = None; from bench.cli.main import main; main()"
    finished = subprocess.run([sys.executable, "-c", program, "verify"], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "recomputed 4 rows" in finished.stdout


def test_a_board_ranks_marks_and_names_origins(lab, detector_run):
    rows = {line.split(" | ")[0][2:]: line for line in (lab / "README.md").read_text().split("## ")[1].splitlines()}
    assert ["≈" in rows[name] for name in ("close", "exact", "rough")] == [False, True, False]
    assert ("trained here" in rows["ours"], "rescored only" in rows["rough"]) == (True, True)
    claimed, own = (
        read_json(lab / "entries/ours/entry.json")["scores"]["test"],
        read_json(detector_run / "metrics.json")["test"],
    )
    assert (claimed["f1"]["mean"], claimed["map50"]["interval"]) == (own["f1"], own["intervals"]["map50"])


def test_nothing_published_holds_a_local_path(lab, published):
    for file in lab.rglob("*.*"):
        text = (gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()).decode()
        assert "/home/ada" not in text
        assert str(published.parents[1]) not in text


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("x out=/a/b 'dataset.path=/Users/Ada L/my set' seed=1", "x 'dataset.path=my set' seed=1"),
        (r"yolo data=C:\Users\ada\d.yaml ~/ada/w.pt /home/ada", "yolo data=d.yaml w.pt '~'"),
        (
            "x model.config=yolox/a.py url=https://example.org/a/b",
            "x model.config=yolox/a.py url=https://example.org/a/b",
        ),
    ],
)
def test_commands_are_published_without_paths(command, expected):
    assert public_command(command) == expected


def test_a_rows_command_repeats_it(bench, lab, smears):
    bench(*smears, *QUICK, "seed=3", "out=first")
    bench("submit", "run=first", "name=brief")
    command = read_json(lab / "entries/brief/entry.json")["provenance"]["command"]
    bench(*shlex.split(command)[3:], "out=again")
    for name in ("model.safetensors", "predictions/test.json"):
        assert Path("again", name).read_bytes() == Path("first", name).read_bytes()


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("entry.json", lambda entry: entry["scores"]["test"]["map50"].update(mean=0.99), "scores.test.map50.mean"),
        ("entry.json", lambda entry: entry["scores"]["test"]["f1"].update(interval=[0.9, 1.0]), "f1.interval"),
        ("entry.json", lambda entry: entry["scores"]["per_seed"][0].update(threshold=0.5), "threshold"),
        ("entry.json", lambda entry: entry["scores"].update(val=float("nan")), "NaN"),
        ("entry.json", lambda entry: entry["fingerprints"].update(test="0" * 32), "differ in test"),
        ("entry.json", lambda entry: entry.update(name="../../x"), "unlike its folder"),
        ("entry.json", lambda entry: entry.update(protocol_version=3), "protocol 3"),
        ("test-0.json.gz", lambda found: found["images"].pop(), "lack 1 image"),
        ("test-0.json.gz", lambda found: found["images"].append({"id": "images/train/x.jpg"}), "outside this split"),
        ("test-0.json.gz", lambda found: found["images"][0]["scores"].__setitem__(0, float("nan")), "NaN"),
        ("test-0.json.gz", lambda found: found["images"][0]["scores"].__setitem__(0, "nan"), "scores[0]"),
        (
            "val-0.json.gz",
            lambda found: [each.update(scores=[0.01] * len(each["boxes"])) for each in found["images"]],
            "is given as",
        ),
    ],
)
def test_verify_fails_on_a_changed_entry_and_names_it(bench, lab, file, change, message):
    edit(lab / "entries/rough" / file, change)
    printed = bench("verify", "write=true", fails=True)
    assert "Entry 'rough' of board marrow" in printed
    assert message in printed


def test_verify_fails_on_edited_pages_and_standings_until_rewritten(bench, lab):
    for spoil in (
        lambda: write(lab / "README.md", "# Best"),
        lambda: edit(lab / "standings.json", lambda own: own["ranks"].reverse()),
    ):
        spoil()
        assert "verify write=true" in bench("verify", fails=True)
        bench("verify", "write=true")
        bench("verify")


def test_an_entry_of_an_earlier_protocol_stays_on_its_board_and_says_so(bench, lab, smears):
    files = outside_files(Path(), load(*smears), 0.1)
    shutil.copytree(lab, earlier := Path("earlier/marrow"), ignore=shutil.ignore_patterns("entries"))
    edit(earlier / "board.json", lambda board: board["protocol"].update(version=1))
    bench("submit", "boards=earlier", "board=marrow", "name=old", *files, *OUTSIDE)
    shutil.copytree(earlier / "entries/old", lab / "entries/old")
    bench("verify", "write=true")
    assert "old: follows protocol 1" in (lab / "README.md").read_text()


def test_verify_never_passes_what_it_could_not_check(bench, lab):
    assert "could not be checked" in bench("verify", "data_root=nowhere", fails=True)
    write(lab / "entries/ours/setup.py", "print('ran')")
    assert "setup.py is no part of an entry" in bench("verify", fails=True)
    write(Path("data/marrow/labels/test/synthetic16_1.txt"), "")
    assert "differ in test" in bench("verify", fails=True)


@pytest.mark.parametrize("name", ["../escape", "<script>", "a|b", "=1+1", ".hidden", "x" * 65])
def test_hostile_names_are_refused(bench, lab, detector_run, name):
    assert "cannot name an entry" in bench("submit", f"run={detector_run}", f"name={name}", fails=True)
    (lab / "entries/rough").rename(lab / "entries/<b>")
    assert "cannot name an entry" in bench("verify", fails=True)


def test_an_entrys_text_stays_text_on_pages_and_site(bench, lab):
    hostile = "<script>x</script> | [a](javascript:x)\n# b"
    edit(lab / "entries/rough/entry.json", lambda entry: entry["provenance"].update(licence=hostile, command=hostile))
    bench("verify", "write=true", "site=site")
    outside_code = [line for line in (lab / "README.md").read_text().splitlines() if not line.startswith("    ")]
    assert not any(part in line for line in outside_code for part in ("<script>", "](javascript", "x | [a"))
    assert "<script>x" not in Path("site/marrow/index.html").read_text()
    assert 'href="marrow/index.html"' in Path("site/index.html").read_text()


def test_submit_refuses_a_taken_name_and_another_split(bench, lab, detector_run, smears):
    assert "replace=true" in bench("submit", f"run={detector_run}", "name=OURS", fails=True)
    bench("submit", f"run={detector_run}", "name=ours", "replace=true")
    bench(*smears, *QUICK, "dataset.domain=lab A", "out=other")
    assert "not those of board marrow" in bench("submit", "run=other", "name=other", "board=marrow", fails=True)
    assert "tested on different images" in bench("compare", f"runs=[{detector_run},other]", fails=True)
    bench("verify")


def test_seeds_make_one_row_and_a_cross_lab_board_fixes_the_training_set(bench, cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench("-m", "model=svm", "seed=0,1", *cells, *QUICK, "out=sweep")
    bench("model=linear", *cells, *QUICK, "dataset.name=elsewhere", "out=linear")
    assert "differ in" in bench("submit", "run=[sweep/0,linear]", "name=mixed", fails=True)
    assert "2 (SD" in bench("submit", "run=sweep", "name=svm")
    lab = ["dataset=folders", f"dataset.path={make_cell_folders(Path('lab'), seed=1, count=4)}"]
    for name, trained in {"a": "sweep/0", "b": "linear"}.items():
        bench("test", f"run={trained}", *lab, f"out={name}")
    bench("submit", "run=a", "name=svm", "board=cross")
    assert "trained on folders" in bench("submit", "run=b", "name=linear", "board=cross", fails=True)
    bench("verify", f"data_root={Path(cells[1].split('=')[1]).parent}")


def test_compare_pairs_runs_and_entries_and_writes_every_file(bench, lab, detector_run):
    shutil.copytree(detector_run, "=cmd_1", ignore=shutil.ignore_patterns("checkpoints"))
    printed = bench("compare", f"runs=[=cmd_1,{lab / 'entries/exact'},{lab / 'entries/rough'}]", "out=comparison")
    rows = {
        row["name"]: row
        for row in csv.DictReader(Path("comparison/comparison.csv").read_text().splitlines())
        if row["metric"] == "map50"
    }
    assert float(rows["exact"]["difference"]) == pytest.approx(1 - float(rows["'=cmd_1"]["mean"]))
    assert re.search(r"^rough +lower ", printed, re.MULTILINE)
    assert r"& =cmd\_1 &" in Path("comparison/comparison.tex").read_text()
    assert "data:image/jpeg" in Path("comparison/report.html").read_text()
    assert Path("comparison/differences.pdf").read_bytes().startswith(b"%PDF")


def test_one_models_settings_are_ranked_on_validation(bench, lab):
    for name in ("exact", "rough"):
        edit(
            lab / "entries" / name / "entry.json",
            lambda own: own["provenance"].update(model="m", config={"image_size": own["name"]}),
        )
    first, second = (lab / "entries" / name / "val-0.json.gz" for name in ("exact", "rough"))
    swapped = first.read_bytes(), second.read_bytes()
    write(second, swapped[0]), write(first, swapped[1])
    printed = bench("compare", f"runs=[{first.parent},{second.parent}]")
    assert printed.index("\nrough") < printed.index("\nexact")
    assert "image_size" in printed


def test_a_skipped_board_is_named_as_not_checked(bench, tmp_path):
    shutil.copytree(REPOSITORY / "leaderboards", tmp_path / "leaderboards")
    keys = ["verify", f"boards={tmp_path / 'leaderboards'}", "board=atypia14", f"data_root={tmp_path}"]
    assert "could not be checked" in bench(*keys, fails=True)
    assert "atypia14: NOT CHECKED" in bench(*keys, "skip=[atypia14]")


def test_an_entrys_command_keeps_its_config_dir():
    typed = Invocation("train", ["model=tiny", "out='runs/a'"], "/home/ada/my_conf").command_line
    assert public_command(typed) == "python -m bench --config-dir my_conf model=tiny"
