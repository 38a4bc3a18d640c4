"""The leukocyte paper's client: each image is done here, partly on the server, or wholly there."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import httpx

from bench.clinical.counter import CellCounter
from bench.clinical.counts import Cell
from bench.core.errors import UserError
from bench.imaging.photo import Photo
from bench.serve.automaton import Automaton, Power, Route, Usage
from bench.serve.messages import Found, ModelInfo

_FIRST_CONTACT_SECONDS = 5


class Exchange(NamedTuple):
    content: bytes | None  # None where the server didn't answer in time, or refused
    usage: Usage
    sent: int
    status: int | None = None


class Device:
    """This computer and its link, as they are. The benchmark puts a slower phone and a worse network in their place."""

    def __init__(self, server: str, token: str | None = None, battery: float = 1.0) -> None:
        address = server if "://" in server else f"http://{server}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            # No proxy from the environment: these are patients' images.
            self.client, self.battery = httpx.Client(base_url=address, headers=headers, trust_env=False), battery
        except (httpx.InvalidURL, UnicodeError) as error:
            raise UserError(
                f"server={server} is not an address such as http://192.168.1.5:8000, or its token is not plain text."
            ) from error

    def compute[T](self, work: Callable[[], T]) -> tuple[T, Usage]:
        started = time.perf_counter()
        return work(), Usage(computing=time.perf_counter() - started)

    def exchange(self, path: str, deadline: float, **body: object) -> Exchange:
        """All of the time counts as sending, until the answer says how much of it was the server's."""
        request = self.client.build_request("POST" if body else "GET", path, timeout=deadline, **body)  # type: ignore[arg-type]
        sent, started = len(request.read()), time.perf_counter()
        try:
            response = self.client.send(request)
            content, status = response.content if response.is_success else None, response.status_code
        except httpx.HTTPError:
            content, status = None, None
        seconds = time.perf_counter() - started
        return Exchange(content, Usage(sending=seconds) if body else Usage(waiting=seconds), sent, status)


class Step(NamedTuple):
    cells: list[Cell]
    size: tuple[int, int]
    route: Route  # that gave the answer
    tried: Route
    usage: Usage
    sent: int


class Client:
    def __init__(self, counter: CellCounter, device: Device, power: Power, seed: int = 0) -> None:
        self.counter, self.device, self.power, self._digest = counter, device, power, counter.digest()
        self.routes: list[Route] = ["local", "remote"]
        if counter.pipeline.splits_at_features:
            self.routes.append("features")
        self.automaton = Automaton(self.routes, power, seed)
        self._checked = False

    def check_server(self, deadline: float = _FIRST_CONTACT_SECONDS) -> Exchange:
        """No image goes to a server until it has shown the same model, and again after any failure."""
        answer = self.device.exchange("/model", deadline)
        try:
            self._checked = ModelInfo.model_validate_json(answer.content or b"").digest == self._digest
        except ValueError:
            self._checked = False
        return answer

    def require_same_model(self) -> bool:
        """False if the server is away, which may pass. A wrong one is an error."""
        status, server = self.check_server().status, self.device.client.base_url
        if status in (401, 403):
            raise UserError(f"{server} refused the token. Give the one that it printed, with token= or BENCH_TOKEN.")
        if status and status < 500 and not self._checked:
            raise UserError(
                f"{server} doesn't serve this run and threshold, so its answers would differ. Give both one run=."
            )
        return self._checked

    def step(self, content: bytes, name: str) -> Step:
        photo = Photo.of(content, name, self.counter.mpp)
        battery = self.device.battery
        probing = Usage()
        if wait := self.automaton.wants_probe(battery):
            probing = self.check_server(wait).usage
            self.automaton.probed(probing.seconds if self._checked else math.inf)
        route = self.automaton.choose(battery)
        step = self.take(route, photo, content, math.inf if route == "local" else self.automaton.deadline)
        self.automaton.reward(route, step.usage, battery, failed=step.route != route)
        return step._replace(usage=step.usage.plus(probing))

    def take(self, route: Route, photo: Photo, content: bytes, deadline: float) -> Step:
        """If the server fails, the image is finished here."""
        counter, device, usage, features = self.counter, self.device, Usage(), None
        if route != "local" and not self._checked:
            usage = self.check_server(deadline).usage
        if route != "local" and self._checked:
            if route == "features":
                features, spent = device.compute(lambda: counter.pipeline.features(photo))
                usage = usage.plus(spent)
                answer = device.exchange("/classify", deadline, json={"features": features.tolist()})
            else:
                answer = device.exchange("/predict", deadline, files={"file": ("image", content)})
            # The server may have restarted with another model since it was checked. One of version 0.2.0 names none.
            if (found := _found(answer)) and found.model in (self._digest, None):
                served = min(found.seconds, answer.usage.seconds)
                usage = usage.plus(Usage(sending=answer.usage.seconds - served, waiting=served))
                cells = [Cell(**cell.model_dump()) for cell in found.cells]
                return Step(cells, photo.size, route, route, usage, answer.sent)
            usage, self._checked = usage.plus(answer.usage), False

        def here() -> list[Cell]:
            if features is None:
                return counter.find_here(photo)
            return counter.cells_of(counter.pipeline.from_features(features))

        cells, spent = device.compute(here)
        return Step(cells, photo.size, "local", route, usage.plus(spent), 0)


def _found(answer: Exchange) -> Found | None:
    try:
        return Found.model_validate_json(answer.content) if answer.content else None
    except ValueError:
        return None
