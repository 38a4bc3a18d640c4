"""The learning automaton that picks where an image is classified, and the cost that it learns from."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

Route = Literal["local", "features", "remote"]
Amount = Annotated[float, msgspec.Meta(ge=0)]

_PURSUIT = 0.8  # how far the probabilities move towards the best route at each step
_MEMORY = 0.6
_CURIOSITY, _PROBING = 0.01, 0.025  # shares of the cost that go into trying each other route, and into asking the link
_PATIENCE, _LEAST_DEADLINE = 1.5, 0.05
_CHANGED = 2.5  # a round trip this many times shorter is another link


class Usage(NamedTuple):
    """The device's seconds."""

    computing: float = 0.0
    sending: float = 0.0
    waiting: float = 0.0

    @property
    def seconds(self) -> float:
        return sum(self)

    def plus(self, other: Usage) -> Usage:
        return Usage(*np.add(self, other).tolist())


class Power(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Watts, as stated: energy is modelled from these and from measured times, never measured."""

    computing: Amount = 0.9
    sending: Amount = 1.3
    waiting: Amount = 0.3
    seconds_per_joule: Amount = 0.5  # what energy is worth on a full battery

    def joules(self, usage: Usage) -> float:
        return self.computing * usage.computing + self.sending * usage.sending + self.waiting * usage.waiting

    def cost(self, usage: Usage, battery: float) -> float:
        """In seconds. Energy weighs more as the battery empties."""
        return usage.seconds + self.joules(usage) * self.seconds_per_joule / battery


class Automaton:
    """A pursuit automaton: it estimates each route's cost, and moves its probabilities towards the cheapest.

    Conditions change, so estimates go stale. A small share of all cost is set aside for trying the other routes again.
    """

    def __init__(self, routes: Sequence[Route], power: Power, seed: int = 0) -> None:
        self.routes = list(routes)
        self.power = power
        self._rng = np.random.default_rng(seed)
        self.probabilities = np.full(len(routes), 1 / len(routes))
        self._expected: dict[Route, Usage] = {}
        self._credit = dict.fromkeys(self.routes, 0.0)
        self._probe_credit, self._round_trip, self._extracting = 0.0, math.inf, 0.0
        self._last: Route = "local"

    @property
    def deadline(self) -> float:
        """Past this, waiting for the server is worse than doing the work here."""
        return max(_LEAST_DEADLINE, _PATIENCE * self._expected["local"].seconds)

    def choose(self, battery: float) -> Route:
        if untried := [route for route in self.routes if route not in self._expected]:
            return untried[0]
        costs = np.array([self.power.cost(self._expected[route], battery) for route in self.routes])
        is_cheapest = costs == costs.min()
        self.probabilities += _PURSUIT * (is_cheapest / is_cheapest.sum() - self.probabilities)
        worth_asking = self._round_trip < self.deadline
        for route, regret in zip(self.routes, costs - costs.min(), strict=True):
            if 0 < regret <= self._credit[route] and (route == "local" or worth_asking):
                return route
        return self.routes[self._rng.choice(len(self.routes), p=self.probabilities / self.probabilities.sum())]

    def reward(self, route: Route, usage: Usage, battery: float, failed: bool = False) -> None:
        """`usage` includes doing it here after all, where the route failed."""
        fresh = failed or route != self._last  # an estimate from long ago is not worth averaging with
        earlier = usage if fresh else self._expected.get(route, usage)
        self._expected[route] = Usage(*(_MEMORY * np.array(earlier) + (1 - _MEMORY) * np.array(usage)).tolist())
        cost, self._last = self.power.cost(usage, battery), route
        self._credit = {other: credit + _CURIOSITY * cost for other, credit in self._credit.items()} | {route: 0.0}
        self._probe_credit = self._probe_credit + _PROBING * cost if route == "local" else 0.0
        if failed:
            self.probabilities = np.array([float(other == "local") for other in self.routes])
        if route == "features" and failed:
            self._round_trip = math.inf
        elif route == "features":
            # Features are extracted here, so that route shows when the device has become much faster.
            if _CHANGED * usage.computing < self._extracting:
                self._credit["local"] = math.inf
            self._extracting = usage.computing

    def wants_probe(self, battery: float) -> float | None:
        """How long to wait for an answer, if it is time to ask whether the link has become better."""
        if "local" not in self._expected:
            return None
        wait = self._expected["local"].seconds / 3
        price = self.power.cost(Usage(waiting=min(wait, self._round_trip)), battery)
        return wait if self._probe_credit >= price else None

    def probed(self, round_trip: float) -> None:
        """Infinite where no answer came in time."""
        if _CHANGED * round_trip < self._round_trip:
            self._expected = {"local": self._expected["local"]}
        self._probe_credit, self._round_trip = 0.0, round_trip
