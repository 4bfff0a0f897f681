"""The records of what a model knows about time: cycles, shifts, the backtest and its horizon."""

from datetime import datetime, timedelta

import numpy as np

from eigenfit._io.schema import POSITIVE, TRANSFORMS, VALUES, Node, record
from eigenfit._kernels.time import Cycle, Shift
from eigenfit._validation.widening import ByLead


@TRANSFORMS.record("cycle", Cycle, "period radius length centre")
def _cycle(node: Node, d: int) -> Cycle:
    period, radius, length = (
        node[name].number(low=POSITIVE) for name in ("period", "radius", "length")
    )
    return Cycle(period, radius, length, node["centre"].number())


@TRANSFORMS.record("shift", Shift, "before after")
def _shift(node: Node, d: int) -> Shift:
    return Shift(node["before"].number(), node["after"].number())


@record("by_lead", ByLead, "column last unit leads errors factors")
def read_by_lead(node: Node, d: int) -> ByLead:
    leads = node["leads"].floats(None, low=0)
    node["leads"].require(len(leads), "not be empty")
    return ByLead(
        node["column"].integer(high=d - 1),
        node["last"].number(),
        node["unit"].number(low=POSITIVE),
        leads,
        node["errors"].floats(len(leads), low=0, high=np.inf),
        node["factors"].floats(len(leads), low=1, high=np.inf),
    )


@VALUES.record("time", datetime, text=datetime.isoformat)
def _time(node: Node) -> datetime:
    return datetime.fromisoformat(node["text"].text())


@VALUES.record("duration", timedelta, seconds=timedelta.total_seconds)
def _duration(node: Node) -> timedelta:
    return timedelta(seconds=node["seconds"].number(low=0, high=1e13))
