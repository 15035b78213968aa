"""The sanitizer against an oracle that keeps every access and every ordering edge."""

import random
from collections import defaultdict
from dataclasses import dataclass

import pytest
import torch

import openreg
from tests.helpers import D
from tests.stress.seeds import random_view, seeded

device = torch.openreg
SHAPES = [(48,), (6, 8), (4, 12), (2, 4, 6)]
ELEMENTS = torch.arange(48)


@dataclass
class Access:
    number: int
    address: int
    elements: set
    written: bool
    is_freed: bool = False


class Oracle:
    def __init__(self):
        self.accesses = []
        #: For the host, each stream and each event: the numbers of the accesses that it follows.
        self.follows = defaultdict(set)

    def join(self, later, earlier):
        self.follows[later] |= self.follows[earlier]

    def races(self, stream, address, elements, written):
        ordered = self.follows[stream] | self.follows["host"]
        return [
            access
            for access in self.accesses
            if access.number not in ordered
            and access.address == address
            and (access.is_freed or ((written or access.written) and elements & access.elements))
        ]

    def add(self, stream, *fields):
        self.follows[stream].add(len(self.accesses))
        self.accesses.append(Access(len(self.accesses), *fields))

    def free(self, address, recorded_stream):
        for access in self.accesses:
            if access.address == address:
                access.is_freed = True
                if access.number in self.follows[recorded_stream]:
                    access.address = None


def check_program(rng):
    """Return how many accesses raced, and how many did not."""
    oracle, outcomes = Oracle(), [0, 0]
    streams = [device.current_stream(), device.Stream(), device.Stream()]
    # Reads go into these, so that only the tensors under test are ever freed.
    sinks = {stream: torch.empty((), device=D) for stream in streams}
    events = [device.Event() for _ in range(3)]
    tensors = [torch.empty(48, device=D) for _ in range(2)]
    for _ in range(60):
        stream, event, slot = rng.choice(streams), rng.randrange(3), rng.randrange(2)
        action = rng.choices(
            ["use", "record", "wait", "sync", "event", "free"], [12, 4, 4, 1, 1, 1]
        )
        match action[0]:
            case "record":
                events[event].record(stream)
                oracle.follows[event] = set(oracle.follows[stream])
            case "wait":
                stream.wait_event(events[event])
                oracle.join(stream, event)
            case "sync":
                stream.synchronize()
                oracle.join("host", stream)
            case "event":
                events[event].synchronize()
                oracle.join("host", event)
            case "free":
                recorded = rng.choice([*streams, None])
                if recorded:
                    tensors[slot].record_stream(recorded)
                oracle.free(tensors[slot].data_ptr(), recorded)
                tensors[slot] = None
                tensors[slot] = torch.empty(48, device=D)
            case "use":
                shape, written = rng.choice(SHAPES), rng.random() < 0.5
                view = random_view(rng, ELEMENTS.view(shape))
                elements = set(view(ELEMENTS.view(shape)).flatten().tolist())
                use = tensors[slot].data_ptr(), elements, written
                races = oracle.races(stream, *use)
                reported = is_reported(
                    stream, view(tensors[slot].view(shape)), written, sinks[stream]
                )
                assert reported == bool(races)
                outcomes[not races] += 1
                if not races:
                    oracle.add(stream, *use)
                elif any(access.is_freed for access in races):
                    break  # Reuse is reported only once.
    return outcomes


def is_reported(stream, view, written, sink):
    try:
        with stream:
            view.fill_(1) if written else torch.sum(view, (), out=sink)
    except openreg.StreamRaceError:
        return True
    return False


@pytest.mark.openreg(sanitize=True)
@seeded(150, 5000)
def test_it_reports_exactly_the_races(seeds):
    outcomes = []
    for seed in seeds:
        device.synchronize()
        outcomes.append(check_program(random.Random(seed)))
    raced, passed = map(sum, zip(*outcomes, strict=True))
    assert raced > len(seeds) and passed > len(seeds)
