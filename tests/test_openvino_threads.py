import subprocess
import sys

# Only a process's first use can hang, and not every time: so it is tried in many forks of a fresh one.
RACE = """
import os, signal, sys, threading
from concurrent.futures import ThreadPoolExecutor
from bench.inference.engines.openvino_backend import openvino

for _ in range(20):
    if not os.fork():
        signal.alarm(20)
        sys.setswitchinterval(1e-6)
        together = threading.Barrier(4)
        list(ThreadPoolExecutor(4).map(lambda _: (together.wait(), openvino.Type.u8.to_dtype()), range(4)))
        os._exit(0)
    assert os.wait()[1] == 0, "it hung"
"""


def test_threads_that_start_together_do_not_hang():
    done = subprocess.run([sys.executable, "-c", RACE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
