import io
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from helpers import folder_of
from PIL import Image

import bench as cellbench
from bench.serve import listening
from bench.serve.guard import ServerLimits
from bench.serve.listening import on_loopback
from bench.serve.service import create_app


@pytest.fixture(scope="module")
def model(detector_run):
    return cellbench.load(detector_run)


@pytest.fixture
def photos(smears):
    return sorted((folder_of(smears) / "images/test").glob("*.jpg"))


@pytest.fixture
def client(model):
    app = create_app(model, limits=ServerLimits(megabytes=3, megapixels=4, queue=2))
    with on_loopback(app) as address, httpx.Client(base_url=address, trust_env=False, timeout=30) as own:
        yield own


def encoded(image, kind="PNG"):
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_it_answers_as_predict_does_and_writes_no_file(client, model, photos, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("an upload reached the disk"))
    content = photos[0].read_bytes() + bytes(2 * 2**20)
    answer, expected = client.post("/predict", files={"file": content}).json(), model.predict(photos[0])
    assert [(each["label"], each["score"], tuple(each["box"])) for each in answer["cells"]] == [
        (each.label, each.score, each.box) for each in expected.photos[0].cells
    ]
    assert answer["counts"] == expected.patients["all"].counts
    summary = client.post("/tally", json={"counts": {"plasma_cell": 26, "non_plasma_cell": 208}}).json()
    assert (summary["counted"], summary["result"]["marrow"]["raw_share"]) == (234, 26 / 234)
    assert summary["lines"][0].startswith("Plasma cells 11.1% [")
    # As a client of version 0.2.0 asks, and with the answer handed back as it came.
    for body in ({"counts": answer["counts"], "nuclei": [answer["nuclei"]], "missing": 0}, {"photos": [answer]}):
        assert client.post("/tally", json=body).json()["result"]["counts"] == answer["counts"]
    assert client.get("/health").json() == {"status": "ok"}
    assert "/predict" in client.get("/openapi.json").json()["paths"]
    assert "POST /predict" in client.get("/docs").text
    assert not any("//" in client.get(path).text.split("<body>")[0] for path in ("/", "/docs"))


def test_bad_requests_get_a_clear_refusal(client, photos):
    def refusal(path="/predict", **request):
        response = client.post(path, **request)
        assert isinstance(response.json()["detail"], str)
        return response.status_code

    def unannounced():
        yield b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        yield from [bytes(2**20)] * 4

    assert refusal(files={"file": b"<html>"}) == refusal(files={"file": photos[0].read_bytes()[:2000]}) == 415
    assert (
        refusal(files={"file": bytes(4 * 2**20)})
        == refusal(files={"file": encoded(Image.new("1", (3000, 3000)))})
        == 413
    )
    assert refusal(content=unannounced(), headers={"Content-Type": "multipart/form-data; boundary=x"}) == 413
    assert refusal(files={"photo": b""}) == refusal("/classify", json={"features": [1]}) == 422
    assert (
        refusal("/tally", json={"counts": {"other": 1}})
        == refusal("/tally", json={"counts": {}, "nuclei": [[[1]]]})
        == 422
    )
    assert refusal("/tally", json={"photos": [{"counts": {}, "cells": [{"label": "other", "score": 1}]}]}) == 422
    assert refusal("/tally", json={"model": "another"}) == 409
    assert refusal(headers={"Host": "rebound.example"}) == refusal(headers={"Origin": "http://other.example"}) == 403


def test_the_first_photos_of_a_long_count_are_checked_too(client, photos):
    def found(image):
        return client.post("/predict", files={"file": encoded(image)}).json() | {"sketch": None}

    good, foreign = (
        found(Image.fromarray(np.asarray(Image.open(photos[0]))[..., order])) for order in ([0, 1, 2], [1, 2, 0])
    )
    summary = client.post("/tally", json={"photos": [foreign] * 30 + [good] * 30}).json()
    assert (summary["warning"].startswith("Don't rely"), summary["settled"]) == (True, False)


def test_a_full_queue_says_so_and_recovers(client, model, photos, monkeypatch):
    release, examine = threading.Event(), model.examine
    monkeypatch.setattr(model, "examine", lambda photo: release.wait(30) and examine(photo))
    with ThreadPoolExecutor(3) as pool:

        def send():
            response = client.post("/predict", files={"file": photos[0].read_bytes()})
            assert client.get("/health").is_success
            release.set()
            return response.status_code

        assert sorted(each.result() for each in [pool.submit(send) for _ in range(3)]) == [200, 200, 503]
    assert client.post("/predict", files={"file": photos[0].read_bytes()}).is_success


def test_beyond_loopback_it_makes_a_token_and_requires_it(bench, detector_run, monkeypatch):
    apps = []

    class Unconnected(socket.socket):
        """Says that it is on the network, but is bound to nothing."""

        def getsockname(self):
            return "192.0.2.7", 8000

    monkeypatch.setattr("bench.cli.serve.listen", lambda *_: Unconnected())
    monkeypatch.setattr(
        "bench.cli.serve.server_for", lambda app: type("Server", (), {"run": lambda *_: apps.append(app)})
    )
    printed = bench("serve", f"run={detector_run}", "host=192.0.2.7")
    token = printed.split("Token: ")[1].split()[0]
    assert (len(token) >= 20, f"http://192.0.2.7:8000/#token={token}" in printed, "█" in printed) == (True, True, True)
    with on_loopback(apps[0]) as address, httpx.Client(base_url=address, trust_env=False) as client:
        assert [
            client.get("/model", headers={"Authorization": f"Bearer {each}"}).status_code for each in (token, "wrong")
        ] == [200, 401]
        assert [client.post(path).status_code for path in ("/predict", "/classify", "/tally")] == [401] * 3


def test_a_taken_port_is_named(bench, detector_run):
    with listening.listen("127.0.0.1", 0) as taken:
        assert "Choose another port=" in bench(
            "serve", f"run={detector_run}", f"port={taken.getsockname()[1]}", fails=True
        )
