import copy

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import openreg
from tests.helpers import D, assert_same


class FirstOutput(nn.Module):
    def __init__(self, rnn, lengths=None):
        super().__init__()
        self.rnn, self.lengths = rnn, lengths

    def forward(self, x):
        if self.lengths is None:
            return self.rnn(x)[0]
        return self.rnn(pack_padded_sequence(x, self.lengths, enforce_sorted=False))[0].data


def conv_net():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(8, 4, 2, groups=2),
        nn.GroupNorm(2, 4),
        nn.Flatten(),
        nn.Linear(100, 5),
    )


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True), 2)


MODELS = {
    "mlp": (lambda: nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.Linear(16, 3)), (8, 6)),
    "conv net": (conv_net, (4, 3, 8, 8)),
    "channels-last": (lambda: conv_net().to(memory_format=torch.channels_last), (4, 3, 8, 8)),
    "conv1d": (lambda: nn.Conv1d(3, 4, 3, padding="same", dilation=2), (2, 3, 9)),
    "conv3d": (lambda: nn.Conv3d(2, 3, 2, padding=1, padding_mode="reflect"), (2, 2, 4, 4, 4)),
    "transformer": (encoder, (3, 7, 16)),
    "lstm": (lambda: FirstOutput(nn.LSTM(5, 8, 2, bidirectional=True)), (6, 3, 5)),
    "projected lstm": (lambda: FirstOutput(nn.LSTM(5, 8, proj_size=4, bias=False)), (6, 3, 5)),
    "gru": (lambda: FirstOutput(nn.GRU(5, 8, 2, batch_first=True)), (3, 6, 5)),
    "packed gru": (lambda: FirstOutput(nn.GRU(5, 8), lengths=[2, 6, 4]), (6, 3, 5)),
}


def train(model, batch):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    history = []
    for _ in range(5):
        optimizer.zero_grad()
        loss = (model(batch) - 1).square().mean()
        loss.backward()
        history.append((loss.detach(), [p.grad.clone() for p in model.parameters()]))
        optimizer.step()
    with torch.no_grad():
        return history, model.eval()(batch), list(model.buffers())


@pytest.fixture(params=["all", "python"])
def kernels(request):
    with openreg.use_kernels(request.param):
        yield


@pytest.mark.parametrize("name", MODELS)
def test_training_matches_the_cpu(name, kernels):
    build, shape = MODELS[name]
    model, batch = build(), torch.randn(shape)
    got = train(copy.deepcopy(model).to(D), batch.to(D))
    assert_same(got, train(model, batch))
    losses = [loss.item() for loss, _ in got[0]]
    assert losses[-1] < losses[0]


def test_a_model_split_over_two_devices():
    first, second, x = nn.Linear(4, 4), nn.Linear(4, 1), torch.randn(3, 4)
    second(first(x)).sum().backward()
    want = first.weight.grad.clone()
    first.zero_grad()
    first.to(f"{D}:0"), second.to(f"{D}:1")
    second(first(x.to(f"{D}:0")).to(f"{D}:1")).sum().backward()
    assert_same(first.weight.grad, want)


def test_attention_uses_the_flash_kernel():
    query = torch.randn(2, 2, 5, 8, requires_grad=True)
    got = nn.functional.scaled_dot_product_attention(*[query.to(D)] * 3, is_causal=True)
    want = nn.functional.scaled_dot_product_attention(*[query] * 3, is_causal=True)
    assert "Flash" in got.grad_fn.name()
    assert torch.equal(got.cpu(), want)


def test_a_traced_model_with_dynamic_shapes_matches_eager():
    model = conv_net().to(D, memory_format=torch.channels_last)
    traced = torch.compile(copy.deepcopy(model), backend="aot_eager", dynamic=True)
    batch = torch.randn(5, 3, 8, 8, device=D)
    assert_same(train(traced, batch), train(model, batch))


def resnet18():
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    batch = {"pixel_values": torch.randn(8, 3, 64, 64), "labels": torch.randint(2, (8,))}
    return ResNetForImageClassification(config), batch


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    tokens = torch.randint(50257, (2, 24))
    model = GPT2LMHeadModel(GPT2Config(n_layer=3, n_embd=64, n_head=4, **no_dropout))
    return model, {"input_ids": tokens, "labels": tokens}


@pytest.mark.parametrize("build", [resnet18, gpt2])
def test_python_kernels_train_real_models_to_the_cpus_losses(build):
    def losses(model, batch):
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
        for _ in range(4):
            optimizer.zero_grad()
            loss = model(**batch).loss
            loss.backward()
            optimizer.step()
            yield loss.item()

    model, batch = build()
    with openreg.use_kernels("python"):
        got = list(losses(copy.deepcopy(model).to(D), {k: v.to(D) for k, v in batch.items()}))
    assert got == pytest.approx(list(losses(model, batch)), rel=1e-3) and got[-1] < got[0]


def generates_the_cpus_tokens(model, prompt):
    options = {"max_new_tokens": 20, "do_sample": False, "pad_token_id": 0}
    want = model.generate(prompt, **options)
    got = model.to(D).generate(prompt.to(D), **options)
    return got.device.type == D and got.tolist() == want.tolist()


def test_a_small_gpt2_generates_the_cpus_tokens(kernels):
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=2, n_embd=32, n_head=2, initializer_range=1.0)
    assert generates_the_cpus_tokens(GPT2LMHeadModel(config).eval(), torch.tensor([[5, 6, 7]]))


@pytest.mark.slow
def test_distilgpt2_generates_the_cpus_tokens(kernels):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    prompt = AutoTokenizer.from_pretrained(name)("The meaning of life is", return_tensors="pt")
    assert generates_the_cpus_tokens(AutoModelForCausalLM.from_pretrained(name), prompt.input_ids)
