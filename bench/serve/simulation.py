"""The offloading client against a real loopback server, with the link and the device's speed simulated.

Every request and computation really runs and is timed. The link's delay and the device's slowness are then added to
those times, not slept through.
"""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from bench.clinical.counter import CellCounter
from bench.imaging.photo import Photo
from bench.serve.automaton import Power, Usage
from bench.serve.client import Client, Device, Exchange
from bench.serve.listening import on_loopback
from bench.serve.service import create_app

_HEADER_BYTES = 400
_FIXED_DEADLINE = 30  # seconds that a client which never adapts would wait


class Phase(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kbit_per_second: float
    round_trip_ms: float
    slowdown: float  # of the device against the server
    battery: float


class Offloading(msgspec.Struct, frozen=True):
    """The benchmark's results. The dicts are by policy."""

    phases: list[str]
    routes: Sequence[str]  # that the adaptive client took
    same_answers: bool
    costs: dict[str, list[float]]
    seconds: dict[str, float]
    modelled_joules: dict[str, float]
    against_hindsight: dict[str, float]


class SimulatedDevice(Device):
    phase: Phase

    def compute[T](self, work: Callable[[], T]) -> tuple[T, Usage]:
        result, usage = super().compute(work)
        return result, Usage(computing=usage.computing * self.phase.slowdown)

    def exchange(self, path: str, deadline: float, **body: object) -> Exchange:
        real = super().exchange(path, _FIXED_DEADLINE, **body)
        bits = 8 * (real.sent + len(real.content or b"") + _HEADER_BYTES)
        seconds = real.usage.seconds + self.phase.round_trip_ms / 1000 + bits / 1000 / self.phase.kbit_per_second
        usage = Usage(**{"sending" if body else "waiting": min(seconds, deadline)})
        return real._replace(usage=usage) if seconds <= deadline else Exchange(None, usage, real.sent)


def benchmark(
    model: CellCounter, images: Sequence[bytes], phases: Sequence[Phase], per_phase: int, power: Power
) -> Offloading:
    """Each image is also taken by every fixed route, so that the best choice in hindsight is known."""
    with on_loopback(create_app(model)) as address:
        device = SimulatedDevice(address)
        adaptive, fixed = Client(model, device, power), Client(model, device, power)
        device.phase = phases[0]
        for route in fixed.routes:  # the first calls are slow, whoever makes them
            fixed.take(route, Photo.of(images[0]), images[0], _FIXED_DEADLINE)
        fixed.check_server(_FIXED_DEADLINE)
        usages: dict[str, list[Usage]] = {name: [] for name in ("adaptive", *fixed.routes)}
        taken, agreed = [], True
        for at in range(len(phases) * per_phase):
            device.phase, content = phases[at // per_phase], images[at % len(images)]
            device.battery = device.phase.battery
            steps = {route: fixed.take(route, Photo.of(content), content, _FIXED_DEADLINE) for route in fixed.routes}
            chosen = adaptive.step(content, "image")
            for name, step in (("adaptive", chosen), *steps.items()):
                usages[name].append(step.usage)
                agreed &= step.cells == chosen.cells
            taken.append(chosen.route)
        device.client.close()
    costs = {
        name: np.array([power.cost(usage, phases[at // per_phase].battery) for at, usage in enumerate(spent)])
        for name, spent in usages.items()
    }
    costs["hindsight"] = np.min([costs[route] for route in fixed.routes], axis=0)
    return Offloading(
        phases=[phase.name for phase in phases],
        routes=taken,
        same_answers=agreed,
        costs={name: paid.round(5).tolist() for name, paid in costs.items()},
        seconds={name: sum(usage.seconds for usage in spent) for name, spent in usages.items()},
        modelled_joules={name: sum(map(power.joules, spent)) for name, spent in usages.items()},
        against_hindsight={name: float(paid.sum() / costs["hindsight"].sum()) for name, paid in costs.items()},
    )
