import shutil

import msgspec
import pytest
from helpers import QUICK, REPOSITORY, load, read_json, write
from pcmmd_copy import write_copy
from spots import SPOTS

from bench.data.pcmmd_cells import read_mask
from bench.runs.folder import RunFolder


@pytest.fixture(scope="module")
def release(real_data, tmp_path_factory):
    return write_copy(real_data / "pcmmd_fragments", tmp_path_factory.mktemp("release"), 192, every=17)


def test_pcmmd_from_folds_to_the_board(bench, release, tmp_path):
    out, recipe = (
        tmp_path / "out",
        [*QUICK, "image_size=96", "trainer.max_epochs=3", "trainer.validations=1", "augment=flips"],
    )
    command = ["reproduce", "paper=pcmmd", f"data_root={release}", *recipe, f"out={out}"]
    printed = bench(*command)
    assert printed.index("6 of 6 trainings are left") < printed.index("Fold 1 of 5")
    results, final = read_json(out / "reproduction.json"), RunFolder(out / "final")
    ours, theirs = results["our_protocol"], results["paper_protocol"]
    assert theirs["iou_0.5"]["f1"] >= ours["iou_0.5"]["f1"] >= ours["iou_0.7"]["f1"]
    assert (ours["threshold"], len(ours["patients"])) == (final.read_spec().threshold, 10)
    by_fold = {
        name: each for fold in RunFolder(out).folds(5) for name, each in fold.read_predictions()["val"].images.items()
    }
    assert all(
        (each.scores == by_fold[name].scores).all() for name, each in final.read_predictions()["val"].images.items()
    )
    assert final.read_record().training.steps == 3 * -(-len(by_fold) // 4)
    page = (out / "report.html").read_text()
    for text in (
        "Table 1",
        "Table 4",
        "Figure 5a",
        "Figure 7",
        "0.532",
        "0.935",
        "1,378",
        "9 of 10",
        "none of our figures here is a PCMMD score",
    ):
        assert text in page

    (out / "fold-2/metrics.json").unlink()
    assert "1 of 6 trainings are left" in bench(*command)
    assert read_json(out / "reproduction.json") == results

    board = shutil.copytree(REPOSITORY / "leaderboards/pcmmd", tmp_path / "boards/pcmmd")
    submit = ["submit", f"boards={board.parent}", f"data_root={release}", "name=mine"]
    assert "the whole of pcmmd" in bench(*submit, f"run={final.path}", fails=True)
    definition = read_json(board / "board.json")
    definition["dataset"]["expected_images"] = len(load("dataset=pcmmd", f"data_root={release}").samples)
    write(board / "board.json", definition)
    assert "out-of-fold" in bench(*submit, f"run={out / 'fold-1'}", fails=True)
    bench(*submit, f"run={final.path}")
    assert read_json(board / "entries/mine/entry.json")["scores"]["test"]["f1"]["mean"] == ours["iou_0.5"]["f1"]
    assert "recomputed 1 row" in bench("verify", f"boards={board.parent}", f"data_root={release}")


def test_pcmmds_cells_are_split_by_photo_and_have_masks(release):
    dataset = load("dataset=pcmmd_cells", f"data_root={release}")
    assert (dataset.task, dataset.classes) == ("classification", ("plasma_cell", "non_plasma_cell"))
    assert not {each.group for each in dataset.split("train")} & {each.group for each in dataset.split("test")}
    masks = {each.id.rpartition("_p_")[2]: read_mask(each) for each in dataset.samples}
    assert masks["1.jpg"] is None
    assert masks["2.jpg"].mean() == pytest.approx(0.5, abs=0.02)


def test_leukocytes_splits_70_to_30_and_offloads(bench, cells, tmp_path):
    printed = bench(
        "reproduce", "paper=leukocytes", *cells, "image_size=80", "paper.options.images_per_phase=3", f"out={tmp_path}"
    )
    results = read_json(tmp_path / "reproduction.json")
    assert list(results["ours"]) == ["svm", "linear", "naive_bayes"]
    assert results["ours"]["svm"]["images"] == pytest.approx(0.3 * 48, abs=1)
    assert results["offloading"]["same_answers"]
    assert all(text in printed for text in ("The data differs", "0.986", "Modelled joules", "Specificity"))


def test_mitosis_trains_both_stages_by_the_papers_recipe(bench, frames, tmp_path):
    printed = bench(
        "reproduce", "paper=mitosis", *frames, *QUICK, *SPOTS[:-1], "model.second.image_size=32", f"out={tmp_path}"
    )
    assert all(text in printed for text in ("0.562", "0.126", "0.438", "0.276", "private"))
    first, second = (stage.read_record().training.settings for stage in RunFolder(tmp_path / "cascade").members())
    assert (first["model"]["box_loss"], first["trainer"]["optimizer"], first["tiles"]["hard_negatives"]) == (
        "l1",
        "sgd",
        False,
    )
    assert (second["model"]["name"], second["trainer"]["optimizer"], second["augment"]["name"]) == (
        "mobilenetv2",
        "adam",
        "mitosis_paper",
    )


def test_quality_control_on_real_preparations(bench, real_data, cells, svm_run, tmp_path):
    fewer = [
        f"~paper.options.protocols.{name}" for name in ("pbc", "segpc", "raabin", "bcdd", "he_frames", "zheng_set1")
    ]
    options = [f"run={svm_run}", "seeds=1", "images=[5]", "nuclei=[20]", "protocols.zheng_set2.other_lab=false"]
    drifts = [f"drifts.{kind}=[0]" for kind in ("fading", "hue", "defocus")] + ["drifts.stain=[0,0.5]"]
    bench(
        "reproduce",
        "paper=cytology_qc",
        *cells,
        *fewer,
        *(f"paper.options.{each}" for each in options + drifts),
        f"out={tmp_path}",
    )
    pooled = msgspec.json.decode((tmp_path / "reproduction.json").read_bytes())["protocols"]["pooled"]
    assert pooled == {"batches": 10, "right_protocol": 1, "false_alarms": 0, "rejected_when_left_out": 1}
