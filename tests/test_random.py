import struct

import pytest
import torch
from scipy import stats

import openreg
from tests.helpers import D

SAMPLES = 200_000


@pytest.mark.parametrize(
    ("fill", "distribution"),
    [
        (lambda t: t.uniform_(-1, 3), stats.uniform(-1, 4)),
        (lambda t: t.normal_(2, 3), stats.norm(2, 3)),
        (lambda t: t.exponential_(2), stats.expon(scale=0.5)),
        (lambda t: t.cauchy_(), stats.cauchy()),
        (lambda t: torch._standard_gamma(t.fill_(3)), stats.gamma(3)),
    ],
)
@pytest.mark.parametrize("size", [SAMPLES, 50])
def test_distributions_in_one_draw_and_across_many(fill, distribution, size):
    draws = torch.cat([fill(torch.empty(size, device=D)) for _ in range(SAMPLES // size)])
    assert stats.kstest(draws.cpu(), distribution.cdf).pvalue > 1e-4


def test_successive_ops_are_uncorrelated():
    draws = torch.stack([torch.rand(700, device=D) for _ in range(1000)]).cpu()
    for between in (draws, draws.T):
        assert torch.corrcoef(between).fill_diagonal_(0).abs().max() < 0.22


def test_every_bit_of_the_seed_and_the_offset_counts():
    generator, seen = torch.Generator(D), set()
    for bit in range(64):
        for seed, offset in {(1 << bit, 0), (0, 4 << min(bit, 60))}:
            generator.manual_seed(seed).set_offset(offset)
            seen.add(tuple(torch.rand(4, device=D, generator=generator).tolist()))
    assert len(seen) == 64 + 61


def test_the_state_is_seed_then_offset():
    torch.manual_seed(7)
    torch.rand(1, device=D)
    assert struct.unpack("QQ", bytes(torch.openreg.get_rng_state())) == (7, 4)
    assert struct.unpack("QQ", bytes(torch.openreg.get_rng_state(1))) == (7, 0)


def test_a_stored_state_gives_the_same_numbers_in_every_release():
    state = torch.tensor(list(struct.pack("QQ", 1234, 8)), dtype=torch.uint8)
    torch.openreg.set_rng_state(state)
    assert torch.randint(1000, (4,), device=D).tolist() == [674, 500, 80, 701]


def test_seeding_repeats_every_kind_of_random_op():
    def draw():
        torch.manual_seed(3)
        ones = torch.ones(64, device=D)
        return [
            torch.dropout(ones, 0.5, True),
            torch.randperm(64, device=D),
            torch.multinomial(ones, 5),
            torch.rrelu(-ones, training=True),
        ]

    cpu_state = torch.manual_seed(3).get_state()
    assert all(map(torch.equal, draw(), draw()))
    assert torch.equal(cpu_state, torch.get_rng_state())


def test_fork_rng_restores_the_device():
    before = torch.openreg.get_rng_state_all()
    with torch.random.fork_rng(devices=[0, 1], device_type=D):
        torch.rand(3, device=D)
    assert all(map(torch.equal, before, torch.openreg.get_rng_state_all()))


def test_generators_and_states_of_the_wrong_device_are_refused():
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(1, device=D, generator=torch.Generator())
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(1, generator=torch.Generator(D))
    with pytest.raises(RuntimeError, match="expected 16 bytes"):
        torch.openreg.set_rng_state(torch.get_rng_state())


@pytest.mark.parametrize("kernels", ["all", "python"])
def test_exponential_in_float16_is_zero_only_at_an_infinite_rate(kernels):
    x = torch.empty(1000, dtype=torch.float16, device=D)
    with openreg.use_kernels(kernels):
        assert x.exponential_(1e9).all() and not x.exponential_(torch.inf).any()
