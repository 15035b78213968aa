"""Runs each recipe of docs/libraries.md as it stands there, and looks at where its work ran."""

import sys
import textwrap

import pytest
import torch

import openreg
from tests.helpers import JOB_SETTINGS, D, docs_example, last_error_line, run, torchrun

WATCH = """
import os, torch
ran = set()

def watch(module, inputs, output):
    if isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D":
        ran.add((str(output.device), output.dtype))

torch.nn.modules.module.register_module_forward_hook(watch)
"""
GENERATES_THE_CPUS_TOKENS = """
assert ran == {(f"openreg:{index}", torch.float32) for index in used}, ran
on_cpu = AutoModelForCausalLM.from_pretrained(name, use_kernels=False)
want = on_cpu.generate(**prompt.to("cpu"), max_new_tokens=8, do_sample=False)
assert tokens.tolist() == want.tolist()
"""
BEFORE_TRAINING = """
import torch.distributed as dist
head = model.classifier
first_weight = model.bert.pooler.dense.weight
untrained, batches_seen = first_weight.detach().clone(), []
head.register_forward_hook(lambda *_: batches_seen.append(1))
"""
AFTER_TRAINING = """
assert ran == {{(f"openreg:{{os.environ.get('LOCAL_RANK', 0)}}", {dtype})}}, ran
assert not torch.equal(first_weight.cpu(), untrained)
assert len(batches_seen) == 4 // {ranks}, batches_seen
if {ranks} > 1:
    heads = [None] * {ranks}
    dist.all_gather_object(heads, head.weight.tolist())
    assert heads[0] == heads[1]
    dist.destroy_process_group()
"""
TRAINERS = {"Trainer": torch.float32, "accelerate": torch.bfloat16, "Lightning": torch.bfloat16}


def recipe(heading):
    return docs_example("libraries.md", heading)


def assert_runs(folder, *parts, ranks=1, **env):
    script = folder / "recipe.py"
    script.write_text("\n".join(map(textwrap.dedent, parts)))
    if ranks > 1:
        torchrun(ranks, script, cwd=folder, **env)
        return
    done = run(sys.executable, script, cwd=folder, **JOB_SETTINGS | env)
    assert done.returncode == 0, done.stdout + done.stderr


def training(code, dtype, ranks):
    checks = AFTER_TRAINING.format(dtype=dtype, ranks=ranks)
    return WATCH, recipe("A model to train"), BEFORE_TRAINING, code, checks


def test_pipeline_and_generate(tmp_path):
    checks = "used = [0]", GENERATES_THE_CPUS_TOKENS, "assert text == tokenizer.decode(want[0])"
    assert_runs(tmp_path, WATCH, recipe("Pipelines and generation"), *checks)


def test_a_model_over_two_small_devices(tmp_path):
    checks = """
    used = [0, 1]
    assert set(model.hf_device_map.values()) == {0, 1}
    assert model.get_memory_footprint() > torch.openreg.mem_get_info()[1]
    """
    code = WATCH, recipe("A model over several devices"), checks, GENERATES_THE_CPUS_TOKENS
    assert_runs(tmp_path, *code, OPENREG_DEVICE_MEMORY="300MiB")


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("library", TRAINERS)
def test_training(library, ranks, tmp_path):
    assert_runs(tmp_path, *training(recipe(library), TRAINERS[library], ranks), ranks=ranks)


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_trainer_in_mixed_precision(setting, dtype, tmp_path):
    code = training(recipe("Trainer"), dtype, ranks=2)
    assert_runs(tmp_path, *code, ranks=2, ACCELERATE_MIXED_PRECISION=setting)


@pytest.mark.slow
def test_trainer_gathers_predictions_and_resumes(tmp_path):
    checks = """
    trainer = Trainer(model, arguments, train_dataset=examples)
    assert trainer.predict(examples).label_ids.tolist() == [0, 1] * 4
    arguments.num_train_epochs = 2
    assert trainer.train(resume_from_checkpoint=True).global_step == 4
    assert {device for device, _ in ran} == {f"openreg:{arguments.process_index}"}
    """
    assert_runs(tmp_path, WATCH, recipe("A model to train"), recipe("Trainer"), checks, ranks=2)


@pytest.mark.slow
def test_lightning_starts_its_own_processes_and_scales_float16(tmp_path):
    code = recipe("Lightning").replace('precision="bf16-mixed"', 'devices=2, precision="16-mixed"')
    assert_runs(tmp_path, *training(code, torch.float16, ranks=2))


def test_safetensors_and_dlpack(tmp_path):
    checks = """
    assert {str(weight.device) for weight in weights.values()} == {"openreg:1"}
    torch.testing.assert_close(load_file("copy.safetensors"), load_file(path), rtol=0, atol=0)
    alias[0] = 7
    assert alias.device == x.device and x[0] == 7 and on_host.tolist() == [0, 1, 2, 3, 4, 5]
    """
    assert_runs(tmp_path, recipe("safetensors"), recipe("DLPack"), checks)


def test_dlpack_keeps_strides_and_takes_pinned_memory():
    x = torch.arange(6.0, device=D).view(2, 3)[:, 1:]
    alias = torch.from_dlpack(x)
    assert (alias.data_ptr(), alias.stride(), alias.tolist()) == (x.data_ptr(), (3, 1), x.tolist())
    assert torch.from_dlpack(torch.ones(2).pin_memory()).tolist() == [1, 1]


def test_setting_accelerate_up_too_late_is_an_error():
    code = (
        "import openreg, accelerate; accelerate.PartialState(cpu=True); openreg.trainer_options()"
    )
    assert "has already chosen cpu" in last_error_line(code)


def test_lightning_refuses_devices_that_would_leave_a_process_alone(monkeypatch):
    with pytest.raises(RuntimeError, match="device count is 2"):
        openreg.lightning_options(devices=3)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="has started 2 processes"):
        openreg.lightning_options(devices=1)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "accelerate", None)
    monkeypatch.delitem(sys.modules, "openreg_sdk.integrations.accelerate", raising=False)
    with pytest.raises(ModuleNotFoundError, match="run `pip install accelerate`"):
        openreg.set_up_accelerate()
