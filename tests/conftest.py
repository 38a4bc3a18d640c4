import os

os.environ |= {"YOLO_OFFLINE": "1", "HF_HUB_OFFLINE": "1", "WANDB_ERROR_REPORTING": "false", "OMP_NUM_THREADS": "1"}
# The tests compare weights bit for bit, so only those of test_gpu.py see a GPU.
os.environ.setdefault("GPUS_FOR_TESTS", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
os.environ["CUDA_VISIBLE_DEVICES"] = ""

from pathlib import Path

import pytest
from helpers import QUICK, TINY_CLASSIFIER, make_cell_folders
from spots import SPOTS, make_frames

from bench.cli.main import run
from bench.data.smears import write_demo


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if "BENCH_DATA" in os.environ:
            patch.setenv("BENCH_DATA", str(Path(os.environ["BENCH_DATA"]).absolute()))
        patch.setenv("BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("yolo")))
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, Path(__file__).parents[:2])))
        patch.chdir(tmp_path_factory.mktemp("work"))
        yield


@pytest.fixture(scope="session")
def real_data():
    root = Path(os.environ.get("BENCH_DATA", "data"))
    if not (root / "pcmmd_fragments").is_dir():
        pytest.skip("needs the real datasets in BENCH_DATA")
    return root


@pytest.fixture
def bench(capsys):
    """Runs a command in this process and returns what it printed; with fails=True it must fail."""

    def call(*arguments, fails=False):
        code = run([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert bool(code) == fails, printed
        return printed

    return call


@pytest.fixture
def no_last_checkpoint(monkeypatch):
    """For a test that never resumes: writing one each epoch can take longer than the epoch."""
    monkeypatch.setattr("bench.training.callbacks.LastCheckpoint.on_train_epoch_end", lambda *_: None)


@pytest.fixture(scope="session")
def smears(tmp_path_factory):
    """The keys for a small YOLO dataset with patients and labs."""
    folder = tmp_path_factory.mktemp("smears") / "marrow"
    write_demo(folder, {"train": 6, "val": 2, "test": 8}, images=2)
    return ["dataset=yolo", f"dataset.path={folder}", "dataset.metadata=metadata.csv", "dataset.name=marrow"]


@pytest.fixture(scope="session")
def cells(tmp_path_factory):
    return ["dataset=folders", f"dataset.path={make_cell_folders(tmp_path_factory.mktemp('cells'))}"]


@pytest.fixture(scope="session")
def detector_run(smears, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "detector"
    assert run([*smears, *QUICK, "image_size=160", "trainer.max_epochs=20", "deployable=true", f"out={out}"]) == 0
    return out


@pytest.fixture(scope="session")
def naming_run(smears, tmp_path_factory):
    """A second stage for `detector_run`, quick enough to name its thousands of faint boxes."""
    out = tmp_path_factory.mktemp("runs") / "names"
    keys = ["dataset.crops=true", "batch_size=16", "trainer.max_epochs=12", "trainer.lr=0.01", "trainer.ema=0"]
    assert run([*smears, *TINY_CLASSIFIER, *keys, f"out={out}"]) == 0
    return out


@pytest.fixture(scope="session")
def svm_run(cells, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "svm"
    assert run([*cells, "model=svm", "image_size=80", f"out={out}"]) == 0
    return out


@pytest.fixture(scope="session")
def frames(tmp_path_factory):
    """The keys for a small set in MIDOG's dialect, split by case."""
    folder = make_frames(tmp_path_factory.mktemp("frames"))
    split = ["dataset.pattern=(?P<case>case.)", "dataset.val_groups=[case3]", "dataset.test_groups=[case4]"]
    return ["dataset=midog", f"dataset.path={folder}", "dataset.mpp=0.5", "dataset.tile_mpp=0.5", *split]


@pytest.fixture(scope="session")
def spot_run(frames, tmp_path_factory):
    """A tiled detector whose answers are known: it finds every dark spot."""
    out = tmp_path_factory.mktemp("runs") / "spots"
    assert run([*frames, *QUICK, *SPOTS, "model.family=spots.DarkSpots", "deployable=true", f"out={out}"]) == 0
    return out
