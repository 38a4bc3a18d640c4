"""`offload` as a function: `predict`, with each photo's route chosen by the client."""

import os
from collections import Counter
from typing import Annotated
from urllib.parse import parse_qs

import msgspec

from bench.clinical.counts import Cell
from bench.clinical.loading import CounterSettings
from bench.core.errors import say
from bench.core.files import csv_rows
from bench.data.sources import PHOTO_SUFFIXES, list_sources
from bench.imaging.photo import Photo
from bench.runs.results_folder import ResultsFolder
from bench.serve.automaton import Power
from bench.serve.client import Client, Device
from bench.workflows.predict import Counted, count_cells, holding
from bench.workflows.predict_files import FILES, PredictionFiles

_ROUTE_COLUMNS = ["file", "route", "tried", "seconds", "bytes_sent", "modelled_joules", "cost"]


class OffloadSettings(CounterSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: str
    server: str
    token: str | None
    battery: Annotated[float, msgspec.Meta(gt=0, le=1)]
    power: Power
    seed: Annotated[int, msgspec.Meta(ge=0)]
    out: str


def offload(settings: OffloadSettings) -> Counted:
    out = ResultsFolder(settings.out, "offload", [*FILES, "routes.csv"])
    listing = list_sources(settings.source, PHOTO_SUFFIXES, "photo", out.path)
    counter, power = settings.load(photos=1), settings.power
    server, _, fragment = settings.server.partition("#")
    token = settings.token or parse_qs(fragment).get("token", [os.environ.get("BENCH_TOKEN")])[0]
    client = Client(counter, Device(server, token, settings.battery), power, settings.seed)
    taken = Counter[str]()
    if not client.require_same_model():
        say(f"{server} doesn't answer. Working here, and asking it again now and then.")
    with holding(out, counter, listing) as folder, csv_rows(folder / "routes.csv", _ROUTE_COLUMNS) as add:

        def offloaded(photo: Photo, name: str) -> list[Cell]:
            step = client.step(photo.ref.path.read_bytes(), str(photo.ref.path))
            joules, cost = power.joules(step.usage), power.cost(step.usage, settings.battery)
            seconds = round(step.usage.seconds, 4)
            add([name, step.route, step.tried, seconds, step.sent, round(joules, 4), round(cost, 4)])
            taken[step.route] += 1
            return step.cells

        counter.find_cells = offloaded
        count = count_cells(counter, listing, PredictionFiles(folder, counter, None, overlays=False), out)
    routes = ", ".join(f"{taken[route]:,} {route}" for route in client.routes)
    count.document.lines.append(f"Routes: {routes}; see routes.csv.")
    return count
