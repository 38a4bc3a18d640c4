"""Every command and the Python API as whole processes, beside their peers, on a small input and one ten times larger.

python perf/suite.py <data root> <out> [part ...]

It trains the runs that it needs into <out>/runs, and keeps them and its inputs for the next time. Linux only.
"""

import argparse
import json
import math
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import httpx
import inputs
import numpy as np
import psutil
import scoring
import training
from PIL import Image

from bench.imaging.slide import Slide

PEERS = Path(__file__).with_name("peers.py")
RUNS = {
    "yolov8n": ["dataset=bccd", "model=yolov8n", "pretrained=false"],
    "mobilenetv2": ["dataset=pbc_subset", "model=mobilenetv2"],
    "svm": ["dataset=pbc_subset", "model=svm"],
    "mitosis": ["dataset=atypia14", "model=yolo_timm", "model.backbone=mobilenetv4_conv_small"],
}
API = "import bench, sys; print(len(bench.load(sys.argv[1]).predict(sys.argv[2]).photos))"
# From a small process of its own: a child's peak memory starts at its parent's.
MEASURED = """import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - started, usage.ru_maxrss, sep="\\n")
sys.exit(bool(status))"""
PARTS = ("predict", "slide", "gigapixel", "serve", "qc", "classifier", "score", "commands", "api", "start", "training")


def measure(*arguments):
    """Seconds, peak megabytes, and what it printed."""
    command = [sys.executable, "-S", "-c", MEASURED, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stdout + finished.stderr)
    *printed, seconds, kilobytes = finished.stdout.splitlines()
    return float(seconds), int(kilobytes) / 1024, "\n".join(printed)


def compared(work, sizes, tools, per="an item", scale=1000, rounds=1):
    """Each tool is a function from a size to a command. What one more item costs leaves start-up out.

    In several rounds the tools take turns, so that a slow spell of the machine hits all, and each one's best counts.
    """
    turns = [
        {name: [measure(*command(size)) for size in sizes] for name, command in tools.items()} for _ in range(rounds)
    ]
    for name in tools:
        results = [min(of_size) for of_size in zip(*(turn[name] for turn in turns), strict=True)]
        cells = [
            f"{size:,}: {seconds:.2f} s, {peak:,.0f} MB"
            for size, (seconds, peak, _) in zip(sizes, results, strict=True)
        ]
        further = scale * (results[-1][0] - results[-2][0]) / (sizes[-1] - sizes[-2])
        print(f"| {work} | {name} | {'; '.join(cells)} | {further:.1f} ms {per} |", flush=True)


class Suite:
    def __init__(self, root, out):
        self.root, self.out = root, out

    def bench(self, *arguments):
        shutil.rmtree(self.out / "scratch", ignore_errors=True)
        return ["-m", "bench", *arguments, f"out={self.out / 'scratch'}"]

    def result(self, name):
        return json.loads((self.out / "scratch" / name).read_text())

    def run(self, name):
        if not (self.out / "runs" / name / "metrics.json").exists():
            measure("-m", "bench", *RUNS[name], f"data_root={self.root}", f"out={self.out / 'runs' / name}")
        return self.out / "runs" / name

    def made(self, name, make):
        if not (path := self.out / name).exists():
            make(path)
        return path

    def photos(self, count):
        return self.made(
            f"photos-{count}", lambda path: inputs.write_photos(inputs.dataset("bccd", self.root), path, count)
        )

    def cells(self, count):
        def make(path):
            samples = inputs.dataset("pbc_subset", self.root).samples
            for at in range(count):
                sample = samples[at * 7 % len(samples)]
                (path / str(sample.label)).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(sample.image.path, path / str(sample.label) / f"{at}.jpg")

        return self.made(f"cells-{count}", make)

    def whole_slide(self, megapixels):
        side = inputs.PATCH * math.ceil(1000 * math.sqrt(megapixels) / inputs.PATCH)
        return self.made(
            f"slide-{megapixels}.tiff",
            lambda path: inputs.write_slide(inputs.dataset("atypia14", self.root), path, side),
        )

    @cached_property
    def at_640(self):
        run = self.made("yolov8n-640", lambda path: inputs.resized_run(self.run("yolov8n"), path, 640))
        return run, self.made("peer.pt", lambda path: measure(PEERS, "convert", run, path, 640))

    def predict(self):
        run, weights = self.at_640

        def ours(*keys):
            return lambda n: self.bench("predict", f"run={run}", f"source={self.photos(n) / 'images'}", *keys)

        tools = {
            "Ultralytics": lambda n: [PEERS, "predict", weights, self.photos(n) / "images"],
            "Ultralytics, OpenVINO": lambda n: [
                PEERS,
                "predict",
                self.out / "peer_openvino_model",
                self.photos(n) / "images",
            ],
            "`predict`": ours(),
            "`predict qc=false`": ours("qc=false"),
            "Python API": lambda n: ["-c", API, run, self.photos(n) / "images"],
        }
        compared("16-megapixel photos", (1, 20, 200), tools, "a photo", rounds=3)
        labelled = ["dataset=yolo", f"dataset.path={self.photos(20)}"]
        for engine in ("openvino", "torch"):
            measure(*ours(f"engine={engine}", "threshold=0.001", "overlays=false")(20))
            found = self.out / "found.json"
            found.write_text(json.dumps(scoring.as_coco_results(self.out / "scratch/detections.csv")))
            measure(*self.bench("score", f"predictions={found}", *labelled, "split=all"))
            print(f"| mAP50 on those photos | {engine} | {self.result('metrics.json')['test']['map50']:.5f} | |")

    def slide(self):
        """SAHI reads no slides, so it gets the same pixels as a JPEG."""
        run, weights = self.at_640

        def picture(megapixels):
            slide = Slide(self.whole_slide(megapixels))
            return self.made(
                f"slide-{megapixels}.jpg",
                lambda path: Image.fromarray(slide.read((0, 0, *slide.size), slide.size)).save(path, quality=92),
            )

        def ours(*keys):
            return lambda n: self.bench(
                "slide",
                f"run={run}",
                f"source={self.whole_slide(n)}",
                f"model_mpp={inputs.SLIDE_MPP}",
                "overlap=128",
                *keys,
            )

        tools = {
            "SAHI on Ultralytics": lambda n: [PEERS, "sahi", weights, picture(n), 640, 128],
            "`slide`": ours(),
        }
        compared("Megapixels of a slide", (6, 60), tools, "a megapixel", rounds=3)

    def gigapixel(self):
        slide = Slide(self.whole_slide(1000))
        seconds, peak, _ = measure(*self.bench("slide", f"run={self.run('mitosis')}", f"source={slide.path}"))
        first, second, *_ = self.result("summary.json")["hotspots"]
        missed = math.dist((first["x"], first["y"]), np.multiply(inputs.DENSE_AT, slide.size)) * slide.mpp / 1000
        found = f"top hotspot {missed:.2f} mm from the planted centre"
        found += f", with {first['count']} against the next one's {second['count']}"
        print(f"| A gigapixel slide | `slide` | {seconds:.0f} s, {peak:,.0f} MB | {found} |", flush=True)

    def serve(self):
        """The clients run on the same cores."""
        photos = [file.read_bytes() for file in sorted((self.photos(20) / "images").iterdir())]
        command = [sys.executable, "-m", "bench", "serve", f"run={self.at_640[0]}", "port=0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            address, end = server.stdout.readline().split()[2].rstrip(";"), time.monotonic() + 60

            def client(number):
                with httpx.Client(base_url=address, trust_env=False, timeout=60) as own:
                    statuses = []
                    while time.monotonic() < end:
                        statuses.append(
                            own.post("/predict", files={"file": photos[(number + len(statuses)) % 20]}).status_code
                        )
                    return statuses

            with ThreadPoolExecutor(16) as pool:
                running, memory = pool.map(client, range(16)), []
                for _ in range(4):
                    time.sleep(15)
                    memory.append(f"{psutil.Process(server.pid).memory_info().rss / 2**20:.0f}")
                statuses = [status for own in running for status in own]
            each = 1000 * (time.monotonic() - end + 60) / statuses.count(200)
            server.terminate()
        print(
            f"| 16 clients | `serve` | statuses {set(statuses)}; {', '.join(memory)} MB | {each:.1f} ms a photo |",
            flush=True,
        )

    def qc(self):
        reference = self.run("yolov8n") / "reference.json"

        def batches(count, files):
            def make(path):
                for number in range(count):
                    (path / str(number)).mkdir(parents=True)
                    for at in range(30):
                        (path / str(number) / f"{at}.jpg").symlink_to(files[(number * 30 + at) % len(files)])

            return self.bench(
                "qc", f"references={reference}", f"source={self.made(f'batches-{len(files)}-{count}', make)}"
            )

        for name, files in (
            ("640 px", sorted((self.root / "bccd").rglob("*.jpg"))),
            ("16 megapixels", sorted((self.photos(200) / "images").iterdir())),
        ):
            compared(
                f"Batches of 30 images of {name}",
                (1, 10),
                {"`qc`": lambda n, files=files: batches(n, files)},
                "a batch",
            )

    def classifier(self):
        def make(path):
            for sample in inputs.dataset("pbc_subset", self.root).samples:
                (path / sample.split / str(sample.label)).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(sample.image.path, path / sample.split / str(sample.label) / sample.id)

        folder, weights = (
            self.made(f"pbc-{time.time_ns()}", make),
            self.out / "peer-mobilenetv2.pt",
        )  # new files, so no cache
        seconds, peak, printed = measure(PEERS, "timm_train", folder, weights, 3)
        print(f"| MobileNetV2 | timm | {seconds:.0f} s, {peak:,.0f} MB | accuracy {float(printed.split()[-1]):.3f} |")
        seconds, peak, _ = measure(
            *self.bench("dataset=folders", f"dataset.path={folder}", "model=mobilenetv2", "trainer.max_epochs=3")
        )
        print(
            f"| MobileNetV2 | cellbench | {seconds:.0f} s, {peak:,.0f} MB | "
            f"accuracy {self.result('metrics.json')['test']['accuracy']:.3f} |"
        )
        shutil.rmtree(folder)
        tools = {
            "timm": lambda n: [PEERS, "timm_predict", self.cells(n), weights],
            "`predict`": lambda n: self.bench("predict", f"run={self.run('mobilenetv2')}", f"source={self.cells(n)}"),
        }
        compared("Cells to classify", (200, 2000), tools, "a cell")

    def score(self):
        def case(detections):
            return self.made(
                f"score-{detections}", lambda path: path.mkdir() or scoring.write_case(path, detections // 100)
            )

        def ours(*keys):
            return lambda n: self.bench(
                "score", f"predictions={case(n) / 'results.json'}", f"truth={case(n) / 'truth.json'}", *keys
            )

        tools = {
            "hotcoco": lambda n: [
                "-c",
                f"import os; os.chdir({str(case(n))!r}); " + scoring.PEERS["hotcoco"] + scoring.EVALUATE,
            ],
            "`score`": ours(),
            "`score protocol.resamples=0`": ours("protocol.resamples=0"),
        }
        compared("Detections to score", (20_000, 200_000), tools, "per 200,000", 1000 * 200_000, rounds=5)

    def commands(self):
        """These have no peer."""

        def study(slides):
            rows = [
                f"{at},{reader},{assisted},{(at * 7 + len(reader) + assisted) % 30},{at % 3 + 1}"
                for at in range(slides)
                for reader in ("a", "bb", "ccc")
                for assisted in (0, 1)
            ]
            return self.made(
                f"study-{slides}.csv",
                lambda path: path.write_text("\n".join(["slide,reader,assisted,count,consensus", *rows])),
            )

        def folders(count):
            return ["dataset=folders", f"dataset.path={self.cells(count)}"]

        closed = socket.socket()
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        svm, data = self.run("svm"), f"data_root={self.root}"
        compared(
            "Slides read",
            (50, 500),
            {"`agreement`": lambda n: self.bench("agreement", f"source={study(n)}")},
            "a slide",
        )
        compared("Images", (100, 1000), {"`audit`": lambda n: self.bench("audit", *folders(n))}, "an image")
        compared(
            "Images, no server",
            (100, 1000),
            {
                "`offload`": lambda n: self.bench(
                    "offload", f"run={svm}", f"source={self.cells(n)}", f"server=127.0.0.1:{closed.getsockname()[1]}"
                )
            },
            "an image",
        )
        once = {
            "`list`": lambda: ["-m", "bench", "list"],
            "`verify`, all boards": lambda: [
                "-m",
                "bench",
                "verify",
                f"boards={PEERS.parents[1] / 'leaderboards'}",
                data,
            ],
            "`test`, 400 cells": lambda: self.bench("test", f"run={self.run('mobilenetv2')}", "dataset=zheng", data),
            "`compare`, two runs": lambda: self.bench("compare", f"runs=[{svm},{self.run('mobilenetv2')}]", data),
            "`export`, YOLOv8n": lambda: self.bench("export", f"run={self.run('yolov8n')}", data),
            "`submit`, a new board": lambda: [
                *self.bench("submit", f"run={svm}", "name=a", data)[:-1],
                f"boards={self.out / 'scratch/boards'}",
            ],
        }
        for name, command in once.items():
            seconds, peak, _ = measure(*command())
            print(f"| | {name} | {seconds:.2f} s, {peak:,.0f} MB | |", flush=True)

    def api(self):
        """Each in a fresh process, with its imports."""

        def call(code):
            def command(count):
                shutil.rmtree(self.out / "scratch", ignore_errors=True)
                known = f"n, out, run = {count}, {str(self.out / 'scratch')!r}, {str(self.run('mobilenetv2'))!r}"
                cells = f"cells = dict(format='folders', path={str(self.cells(count))!r})" if "cells" in code else ""
                return [
                    "-c",
                    "\n".join(["import bench, numpy", "rng = numpy.random.default_rng(0)", known, cells, code]),
                ]

            return command

        arrays = "bench.score(rng.dirichlet([1] * 5, n), rng.integers(5, size=n), rng.integers(n // 50, size=n))"
        compared("Rows of probabilities", (10_000, 100_000), {"`bench.score`": call(arrays)}, "per 1,000", 10**6)
        names = {str(at): name for at, name in enumerate(inputs.dataset("pbc_subset", self.root).classes)}
        linear = "bench.train(dataset=cells, model='linear_probe', image_size=96, seed={0}, out=out + '/{0}')"
        tools = {
            "`bench.audit`": call("bench.audit(dataset=cells, out=out)"),
            "`bench.test`": call(
                f"named = cells | dict(classes=list({names}), class_map={names})\n"
                "bench.test(run, dataset=named, split='test', out=out)"
            ),
            "`bench.train` twice, `compare`, `combine`": call(
                f"runs = [{linear.format(0)}, {linear.format(1)}]\n"
                "bench.compare(runs, out=out + '/a'), bench.combine(runs, out=out + '/b')"
            ),
        }
        compared("Cells", (100, 1000), tools, "a cell")

    def start(self):
        stop = "import os, sys, bench.cli.main as m, zoo.yolo as y; y.YoloV8.loss = lambda *_: os._exit(0)"
        stop += "; m.run(sys.argv[1:])"
        seconds = [
            measure("-c", stop, *self.bench(*RUNS["yolov8n"], f"data_root={self.root}")[2:])[0] for _ in range(2)
        ][-1]
        print(f"| To the first training step, warm cache | cellbench | {seconds:.1f} s | |", flush=True)

    def training(self):
        for name in ("bccd", "segpc", "txl_pbc"):
            training.main(
                self.root,
                self.out / f"training-{name}-{time.time_ns()}",
                name,
                training.QUICK,
                seeds=3 if name == "bccd" else 1,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print("| Work | Tool | Whole process | Each further one |\n|---|---|---|---|")
    for part in options.parts or PARTS:
        getattr(Suite(options.root.absolute(), options.out.absolute()), part)()
