"""Kills training, `slide` and `submit` at random moments, and fills the disk under them; each must end as if unbroken.

python perf/faults.py <out> [<empty folder on a small file system, which will be filled>]
"""

import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tifffile

from bench.data.smears import demo_picture, write_demo

KILLS = 4


def command(*arguments):
    return [sys.executable, "-m", "bench", *map(str, arguments)]


def jobs(folder):
    """Each is a function from its output folder to its command, and the file that holds its result."""
    write_demo(folder / "data", {"train": 8, "val": 2, "test": 2})
    pixels = np.vstack([np.hstack([demo_picture(row * 3 + column) for column in range(3)]) for row in range(3)])
    tifffile.imwrite(folder / "slide.tiff", np.tile(pixels, (5, 4, 1)), tile=(256, 256), compression="jpeg")
    run, data = folder / "train-whole", ["dataset=yolo", f"dataset.path={folder / 'data'}"]
    recipe = ["pretrained=false", "image_size=128", "trainer.max_epochs=8"]
    slide = ["slide", f"run={run}", f"source={folder / 'slide.tiff'}", "mpp=1", "model_mpp=2"]
    return {
        "train": (lambda out: command(*data, *recipe, f"out={out}"), "metrics.json"),
        "slide": (lambda out: command(*slide, f"out={out}"), "summary.json"),
        "submit": (
            lambda out: command("submit", f"run={run}", "name=a", "replace=true", f"boards={out}"),
            "yolo/entries/a/entry.json",
        ),
    }


def result(file):
    content = json.loads(file.read_text())
    return content.get("scores", content)


def killed(arguments, seconds):
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        time.sleep(seconds)
        process.kill()


def starved(arguments, disk, room):
    """Whether it failed, which it must do with one message."""
    (disk / "filler").write_bytes(bytes(max(0, shutil.disk_usage(disk).free - room)))
    finished = subprocess.run(arguments, capture_output=True, text=True)
    (disk / "filler").unlink()
    assert "Traceback" not in finished.stderr, finished.stderr
    assert not finished.returncode or "No space left" in finished.stderr, finished.stderr
    return bool(finished.returncode)


def main(folder, disk=None):
    rng = random.Random(0)
    for name, (job, file) in jobs(folder).items():
        started = time.perf_counter()
        subprocess.run(job(folder / f"{name}-whole"), check=True, capture_output=True)
        seconds, expected = time.perf_counter() - started, result(folder / f"{name}-whole" / file)
        size = sum(each.stat().st_size for each in (folder / f"{name}-whole").rglob("*"))
        for out in (folder / f"{name}-killed", *([disk / name] if disk else [])):
            for attempt in range(KILLS):
                if out.parent == folder:
                    killed(job(out), rng.uniform(0.3, 0.95) * seconds)
                else:
                    starved(job(out), disk, int(size * 0.5 ** (KILLS - attempt)))
                assert not (out / file).exists() or result(out / file) == expected
            subprocess.run(job(out), check=True, capture_output=True)
            assert result(out / file) == expected
            print(
                f"{name}: the same result after {KILLS} {'kills' if out.parent == folder else 'full disks'}", flush=True
            )
            shutil.rmtree(out)


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))
