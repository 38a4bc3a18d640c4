import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from helpers import QUICK, REPOSITORY, make_cell_folders, read_json, settings, write

import zoo
from bench.config.invocation import Invocation
from bench.config.overrides import for_hydra
from bench.config.paths import CONF

CHOICES = [f"{file.parent.name}={file.stem}" for file in sorted(CONF.glob("*/[!_]*.yaml"))]


@pytest.mark.parametrize("choice", CHOICES)
def test_every_config_composes(bench, choice):
    group, name = choice.split("=")
    needed = ["dataset.parts=[demo]"] if name == "joined" else []
    if group == "paper":
        assert f"name: {name}" in bench("reproduce", choice, "--cfg", "job")
    else:
        assert settings(choice, *needed).first.model["family"].startswith("zoo.")


def test_every_config_is_listed(bench):
    listed = set(re.findall(r"^  (\S+) +\S", bench("list"), re.MULTILINE))
    assert {choice.partition("=")[2] for choice in CHOICES if not choice.startswith("trainer=")} <= listed


def test_a_reader_that_has_had_enough_causes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run([sys.executable, "-u", "-m", "bench", "list"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")


@pytest.mark.parametrize("command", ["--help", "list"])
def test_help_and_list_import_nothing_heavy(command):
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "bench", command], capture_output=True, text=True
    )
    assert "dataset=" in finished.stdout
    assert not re.search(r"\| +(numpy|torch|hydra)$", finished.stderr, re.MULTILINE)


@pytest.mark.parametrize("name", ["Cópia (2), [final]", "it's ${here}", "2024", 'a=b "c"\\'])
def test_paths_work_as_typed(name):
    typed = settings(f"out={name}", f"dataset.path=/data/{name}")
    assert (typed.out, typed.dataset.path) == (name, f"/data/{name}")
    review = Invocation("review", for_hydra(["source=count", f"originals=/data/{name}"]))
    assert review.composed.config["originals"] == f"/data/{name}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("datset=bccd", "Did you mean dataset?"),
        ("trainer.max_epoch=1", "Did you mean trainer.max_epochs?"),
        ("model=cascade trainer.class_weights=true", "Did you mean model.classifier_weight?"),
        ("model=yolov9", "yolov8n"),
        ("batch_size=0", "batch_size: Expected `int` >= 1"),
        ("protocol.iou=0.3", "iou must be one of"),
        ("seed=0,1", "add -m"),
        ("dataset=yolo", "needs dataset.path="),
        ("dataset=yolo dataset.path=/no/such", "no such file"),
        ("dataset=yolo dataset.path=my data", "quote that path"),
        ("scor", "one of the commands"),
        ("score", "needs predictions="),
        ("test run=x", "needs dataset="),
        ("test run=x dataset=demo", "not a finished run"),
        ("verify", "holds no board"),
    ],
)
def test_mistakes_get_one_line(bench, arguments, message):
    printed = bench(*arguments.split(), fails=True)
    assert message in printed
    assert len(printed.splitlines()) == 1


def test_a_sweep_gives_each_job_its_own_folder(bench, cells, tmp_path):
    bench("-m", "model=linear,naive_bayes", *cells, *QUICK, f"out={tmp_path}")
    commands = [read_json(tmp_path / f"{job}/run.json")["command"] for job in range(2)]
    assert ["model=linear " in command for command in commands] == [True, False]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs the script of a wheel built here, in a folder that has a conf/ of its own."""
    root = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", root, REPOSITORY], check=True, capture_output=True)
    install = ["install", "--no-deps", "--no-index", "--target", root / "site", *root.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    write(root / "work/conf/train.yaml", "not: ours")

    def call(*arguments):
        environment = os.environ | {"PYTHONPATH": str(root / "site"), "BENCH_DATA": "data"}
        command = [root / "site/bin/cellbench", *arguments]
        finished = subprocess.run(command, cwd=root / "work", env=environment, capture_output=True, text=True)
        return finished.returncode, finished.stdout + finished.stderr

    return root / "work", call


def test_a_dataset_path_that_does_not_exist_is_named_as_one(bench):
    printed = bench("audit", "dataset=counts/corrections", fails=True)
    assert ("counts/corrections" in printed, "Choose from" in printed) == (True, False)


def example_files():
    """CONTRIBUTING's blocks that follow their file's name, exactly as they are printed."""
    text = (REPOSITORY / "CONTRIBUTING.md").read_text()
    return dict(re.findall(r"`(\S+\.(?:py|yaml))`:\n\n```\w+\n(.*?)```", text, re.DOTALL))


def documented_commands():
    pages = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
    text = "".join(page.read_text() for page in pages).replace("\\\n", "")
    lines = re.findall(r"^python -m bench (.*)$", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if not re.match("list|--help|.*-m ", line)]


@pytest.mark.parametrize("command", documented_commands(), ids=" ".join)
def test_the_docs_commands_compose_as_printed(bench, command):
    assert bench(*command, *([] if "--cfg" in command else ["--cfg", "job"]))


def test_the_examples_in_contributing_run_against_the_installed_wheel(installed):
    folder, call = installed
    text = (REPOSITORY / "CONTRIBUTING.md").read_text()
    for name, content in example_files().items():
        write(folder / name, content)
    make_cell_folders(folder / "data/our_cells")
    commands = re.search(r"```sh\n(cellbench .*?)```", text, re.DOTALL)[1].splitlines()
    assert len(commands) == 3
    for command in commands:
        code, printed = call(*shlex.split(command)[1:])
        assert code == 0, printed
    assert read_json(folder / "runs/tiny/metrics.json")["test"]["accuracy"] > 0.6
    assert (folder / "leaderboards/our_cells/entries/tiny/entry.json").exists()


def test_the_same_examples_work_as_files_of_the_repository(bench, tmp_path, monkeypatch):
    conf = shutil.copytree(CONF, tmp_path / "conf")
    blocks = example_files()
    write(tmp_path / "zoo/tiny.py", blocks["tiny.py"])
    write(conf / "model/tiny.yaml", blocks["my_conf/model/tiny.yaml"].replace("tiny.Tiny", "zoo.tiny.Tiny"))
    write(conf / "dataset/our_cells.yaml", blocks["my_conf/dataset/our_cells.yaml"])
    monkeypatch.setattr(zoo, "__path__", [*zoo.__path__, str(tmp_path / "zoo")])
    monkeypatch.setattr("bench.config.paths.CONF", conf)
    data = ["dataset=our_cells", f"data_root={make_cell_folders(tmp_path / 'our_cells').parent}"]
    bench("model=tiny", *data, "trainer.max_epochs=1", f"out={tmp_path / 'run'}")
    assert "Accuracy" in bench("test", f"run={tmp_path / 'run'}", *data)  # with no trust=true
