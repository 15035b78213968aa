"""Sparse and nested tensors."""

import copy
import io

import pytest
import torch
from torch import nn

import openreg
from tests.helpers import D, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|prototype|invariant).*")

DENSE = torch.tensor([[0.0, 1, 0, 0], [2, 0, 3, 0], [0, 0, 0, 0], [0, 4, 0, 5]])
LAYOUTS = {
    torch.sparse_coo: None,
    torch.sparse_csr: None,
    torch.sparse_csc: None,
    torch.sparse_bsr: (2, 2),
    torch.sparse_bsc: (2, 2),
}


@pytest.fixture(params=["all", "python"])
def either_path(request):
    """Through reference kernels, and through the fallback."""
    if request.param == "python":
        openreg.set_fallback_policy("allow")
    with openreg.use_kernels(request.param):
        yield


@pytest.mark.parametrize("layout", LAYOUTS)
def test_conversions_transfers_and_serialization(layout, either_path):
    sparse = DENSE.to(D).to_sparse(layout=layout, blocksize=LAYOUTS[layout])
    assert sparse.layout == layout and sparse.values().device.type == D
    file = io.BytesIO()
    torch.save(sparse, file)
    file.seek(0)
    for twin in (torch.load(file), sparse.cpu().to(D), sparse.to(f"{D}:1"), sparse.clone()):
        assert twin.layout == layout and twin.device.type == D
        assert_same(twin.to_dense(), DENSE)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_in_place_ops_views_and_gradients(layout, either_path):
    def work(device):
        sparse = DENSE.to(device).to_sparse(layout=layout)
        values = sparse.values()
        sparse.neg_()
        seen_through_view = values.clone()
        sparse.add_(torch.eye(4, device=device).to_sparse(layout=layout)).requires_grad_()
        weight = torch.arange(8.0, device=device).view(4, 2).requires_grad_()
        torch.sparse.mm(sparse, weight).square().sum().backward()
        return seen_through_view, sparse.to_dense(), sparse.grad.to_dense(), weight.grad

    assert_same(work(D), work("cpu"))


def test_a_module_with_a_sparse_parameter_can_move():
    [weight] = nn.ParameterList([nn.Parameter(DENSE.to_sparse())]).to(D)
    assert weight.device.type == D and weight.requires_grad
    assert_same(weight.to_dense(), DENSE)


@pytest.mark.parametrize("table", [nn.Embedding, nn.EmbeddingBag])
def test_sparse_embeddings_train_with_sparse_adam(table):
    def train(model, device):
        optimizer = torch.optim.SparseAdam(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.tensor([[1, 3, 1], [4, 3, 0]], device=device)).square().sum().backward()
            assert model.weight.grad.is_sparse
            optimizer.step()
        return model.weight

    model = table(6, 3, sparse=True)
    assert_same(train(copy.deepcopy(model).to(D), D), train(model, "cpu"))


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_nested_tensors_forward_and_backward(layout, either_path):
    parts, weight = [torch.randn(2, 4), torch.randn(5, 4)], torch.randn(3, 4)

    def work(device):
        nested = torch.nested.nested_tensor(parts, layout=layout, device=device, requires_grad=True)
        padded = nn.functional.linear(nested, weight.to(device)).relu().to_padded_tensor(0)
        padded.square().sum().backward()
        return padded, nested.grad.cpu().unbind()

    assert_same(work(D), work("cpu"))


def test_the_transformer_encoders_padded_fast_path():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 4, 8)
    padding = torch.tensor([[False] * 4, [False, False, True, True]])
    with torch.no_grad():
        want = model(x, src_key_padding_mask=padding)
        got = model.to(D)(x.to(D), src_key_padding_mask=padding.to(D))
    assert_same(got, want)
    assert not got[1, 2:].any(), "Only the nested path leaves padded positions at zero"


@pytest.mark.filterwarnings("ignore:.*quantize.*")
def test_quantized_tensors_are_refused():
    quantized = torch.quantize_per_tensor(DENSE, 0.1, 0, torch.qint8)
    for use in (
        lambda: quantized.to(D),
        lambda: torch.quantize_per_tensor(DENSE.to(D), 0.1, 0, torch.qint8),
        lambda: torch.empty(2, dtype=torch.qint8, device=D),
    ):
        with pytest.raises(NotImplementedError, match="does not support quantized tensors"):
            use()


def test_a_claim_to_be_coalesced_is_checked():
    def make(indices):
        indices, values = torch.tensor(indices, device=D), torch.ones(2, device=D)
        return torch.sparse_coo_tensor(indices, values, is_coalesced=True, check_invariants=True)

    assert make([[0, 1], [2, 0]]).is_coalesced()
    with pytest.raises(RuntimeError, match="cannot set is_coalesced to true"):
        make([[1, 1], [2, 0]])
