import math
from contextlib import ExitStack

import numpy as np
import pytest
from browsing import Server
from helpers import folder_of, read_csv

import bench as cellbench
from bench.imaging.photo import Photo
from bench.serve.automaton import Automaton, Power, Usage
from bench.serve.client import Client, Device
from bench.serve.listening import on_loopback
from bench.serve.service import create_app


@pytest.fixture(scope="module")
def model(svm_run):
    return cellbench.load(svm_run)


@pytest.fixture
def images(cells):
    return [file.read_bytes() for file in sorted(folder_of(cells).rglob("*.png"))[::12]]


def test_energy_is_watts_times_seconds_and_weighs_more_on_a_low_battery():
    assert Power().joules(Usage(1, 2, 3)) == pytest.approx(0.9 + 2.6 + 0.9)
    assert [Power().cost(Usage(computing=1), battery) for battery in (1, 0.1)] == pytest.approx([1.45, 5.5])


@pytest.mark.parametrize("seed", range(5))
def test_the_automaton_follows_changing_conditions(seed):
    """Each phase gives the round trip, and the seconds of each route."""
    phases = [
        (0.005, (0.2, 0.03, 0.2)),
        (0.6, (0.2, 3, 1)),
        (0.05, (0.2, 0.08, 0.25)),
        (0.02, (0.6, 2, 0.3)),
        (0.005, (0.05, 0.2, 0.1)),
    ]
    rng, power, routes = np.random.default_rng(seed), Power(), ["local", "remote", "features"]
    automaton, paid, fixed = Automaton(routes, power, seed), 0, []
    for round_trip, seconds in (phase for phase in phases for _ in range(300)):
        usages = {
            route: Usage(computing=own * rng.uniform(0.9, 1.1)) for route, own in zip(routes, seconds, strict=True)
        }
        if wait := automaton.wants_probe(1):
            automaton.probed(round_trip if round_trip < wait else math.inf)
            paid += power.cost(Usage(waiting=min(wait, round_trip)), 1)
        route = automaton.choose(1)
        failed = route != "local" and usages[route].seconds > automaton.deadline
        usage = usages["local"].plus(Usage(sending=automaton.deadline)) if failed else usages[route]
        automaton.reward(route, usage, 1, failed)
        paid += power.cost(usage, 1)
        fixed.append([power.cost(each, 1) for each in usages.values()])
    assert paid < 1.1 * np.min(fixed, axis=1).sum() < np.sum(fixed, axis=0).min()


def test_all_routes_agree_and_no_image_is_lost_when_the_server_goes(model, images):
    expected = [each.cells for each in model.predict(images).photos]
    with ExitStack() as server:
        client = Client(model, Device(server.enter_context(on_loopback(create_app(model)))), Power())
        for route in ("local", "features", "remote"):
            steps = [client.take(route, Photo.of(each), each, 30) for each in images]
            assert [(step.route, step.cells) for step in steps] == [(route, cells) for cells in expected]
        server.close()
        for route in ("features", "remote"):
            step = client.take(route, Photo.of(images[0]), images[0], 30)
            assert (step.route, step.tried, step.cells) == ("local", route, expected[0])
        assert [client.step(each, "image").cells for each in images] == expected


def test_a_server_that_restarts_with_another_model_is_not_believed(model, detector_run, images):
    server = Server()
    server.start(create_app(model))
    client = Client(model, Device(server.address), Power())
    assert client.require_same_model()
    server.start(create_app(cellbench.load(detector_run, qc=False)))
    step = client.take("remote", Photo.of(images[0]), images[0], 30)
    server.stop()
    assert (step.route, step.cells) == ("local", model.predict(images[0]).photos[0].cells)


def test_the_command_equals_predict_and_refuses_another_model(bench, model, svm_run, detector_run, cells, tmp_path):
    keys = [f"run={svm_run}", f"source={folder_of(cells) / 'small'}"]
    bench("predict", *keys, f"out={tmp_path / 'here'}")
    with on_loopback(create_app(model, "secret-token")) as address:
        bench("offload", *keys, f"server={address}/#token=secret-token", f"out={tmp_path / 'there'}")
        assert "refused the token" in bench("offload", *keys, f"server={address}", fails=True)
        assert "would differ" in bench(
            "offload", f"run={detector_run}", keys[1], f"server={address}", "token=secret-token", fails=True
        )
    assert {row["tried"] for row in read_csv(tmp_path / "there/routes.csv")} == {"local", "features", "remote"}
    assert "doesn't answer" in bench("offload", *keys, f"server={address}", f"out={tmp_path / 'alone'}")
    assert len({(tmp_path / out / "classes.csv").read_text() for out in ("here", "there", "alone")}) == 1
