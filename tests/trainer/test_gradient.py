"""The contract with TRL: on the same rollouts, our gradient is stock GRPOTrainer's."""

import copy
import inspect
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from tiny import open_experiment, save_model
from trl import GRPOConfig, GRPOTrainer

from rl_cli.agent.errors import Failure
from rl_cli.trainer.advantages import Example, is_useful, make_examples
from rl_cli.trainer.losses import LOSSES
from rl_cli.trainer.trl_trainers import Reinforcing, Supervising

DIALOGUE = Path(__file__).with_name("dialogue.py")


def gradient(model):
    return torch.cat(
        [weight.grad.flatten() for name, weight in model.named_parameters() if ".default." in name]
    )


def stock_gradient(experiment, model, played, folder):
    config = experiment.config
    rows = {"prompt_ids": [], "completion_ids": [], "env_mask": [], "logprobs": None}
    # Equal lengths, because TRL pads prompts on the left without position ids, which GPT-2 needs.
    start = min(one.traces[0].sampled[0] for one in played)
    for one in played:
        (trace,) = one.traces
        rows["prompt_ids"].append(trace.ids[:start])
        rows["completion_ids"].append(trace.ids[start:])
        rows["env_mask"].append([int(at in trace.sampled) for at in range(start, len(trace.ids))])
    arguments = GRPOConfig(
        str(folder),
        use_cpu=config.device == "cpu",
        bf16=False,
        activation_checkpointing=False,
        disable_dropout=True,
        per_device_train_batch_size=len(played),
        num_generations=config.group_size,
        temperature=config.temperature,
        max_completion_length=config.max_tokens,
        beta=config.kl_penalty_coef,
        loss_type=LOSSES[config.loss_fn].loss_type,
        **LOSSES[config.loss_fn].settings,
        scale_rewards="none",
        pad_to_multiple_of=None,
    )
    batch = [{"prompt": "say"} for _ in played]
    trainer = GRPOTrainer(
        model,
        lambda **_: [one.reward for one in played],
        arguments,
        Dataset.from_list(batch),
        processing_class=experiment.learner.tokenizer,
        rollout_func=lambda *_: rows,
    )
    # TRL takes the adapter that it is given for its KL reference; ours is the base model.
    for name, weight in model.named_parameters():
        if "lora_B.ref" in name:
            weight.data.zero_()
    trainer.current_gradient_accumulation_steps = 1
    trainer.training_step(model, batch, None)
    return gradient(model)


@pytest.mark.filterwarnings("ignore:You are using `rollout_func`")
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", {}),
        ("llama", {"kl_penalty_coef": 0.2}),
        ("qwen2", {"token_budget": 64}),
        ("gpt2", {"token_budget": 200, "kl_penalty_coef": 0.2}),
        *(("qwen3", {"token_budget": 200, "loss_fn": name}) for name in LOSSES if name != "dapo"),
        ("gemma2", {"token_budget": 100, "kl_penalty_coef": 0.2}),
    ],
)
def test_gradient_equals_stock_trls(tmp_path, device, kind, settings):
    experiment = open_experiment(DIALOGUE, save_model(tmp_path / "model", kind), device=device, **settings)
    groups = experiment.play_groups(0, 6, "test")
    played = [one for group in groups for one in group]
    assert {is_useful(group, experiment.config) for group in groups} == {True, False}
    expected = stock_gradient(experiment, copy.deepcopy(experiment.model), played, tmp_path)

    figures = Reinforcing(experiment, tmp_path).backward(make_examples(groups, experiment.config))

    assert (gradient(experiment.model) - expected).norm() < 1e-4 * expected.norm()
    skipped = figures["num_trained_tokens"] < sum(one.num_tokens for one in played)
    assert skipped == ("kl_penalty_coef" not in settings)


def test_bf16_gradient_is_close_to_fp32s(tiny_model, tmp_path, device):
    exact = open_experiment(DIALOGUE, tiny_model, device=device)
    rounded = open_experiment(DIALOGUE, tiny_model, device=device, precision="bf16")
    examples = make_examples(exact.play_groups(0, 6, "test"), exact.config)
    for experiment in (exact, rounded):
        Reinforcing(experiment, tmp_path).backward(examples)
    assert gradient(rounded.model).dtype == torch.float32
    assert (gradient(rounded.model) - gradient(exact.model)).norm() < 0.06 * gradient(exact.model).norm()


def test_supervised_gradient_is_that_of_the_mean_loss_on_the_solutions_tokens(tiny_model, tmp_path, device):
    experiment = open_experiment(DIALOGUE, tiny_model, device=device, token_budget=100)
    examples = make_examples(experiment.play_groups(0, 2, "test"), experiment.config)
    for (trace,) in (example.traces for example in examples):
        ids = torch.tensor([trace.ids], device=device)
        labels = torch.full_like(ids, -100)
        labels[0, trace.sampled] = ids[0, trace.sampled]
        (experiment.model(input_ids=ids, labels=labels).loss * len(trace.sampled)).backward()
    expected = gradient(experiment.model) / sum(example.num_tokens for example in examples)
    Supervising(experiment, tmp_path).backward(examples)
    assert (gradient(experiment.model) - expected).norm() < 1e-4 * expected.norm()


def test_running_out_of_memory_halves_the_budget_and_gives_the_same_gradient(tiny_model, tmp_path):
    experiment = open_experiment(DIALOGUE, tiny_model, token_budget=1024)
    examples = make_examples(experiment.play_groups(0, 6, "test"), experiment.config)
    trainer = Reinforcing(experiment, tmp_path)
    trainer.backward(examples)
    expected = gradient(experiment.model)

    def small_device(module, inputs):
        if inputs[0].numel() > 300:
            raise torch.OutOfMemoryError

    experiment.engine.adapted.embed_tokens.register_forward_pre_hook(small_device)
    trainer.backward(examples)
    assert experiment.engine.token_budget in (64, 128, 256, 512)
    assert "halved" in experiment.notes[0]
    assert (gradient(experiment.model) - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_full_cuda_device_halves_the_budget(tmp_path):
    model = save_model(tmp_path / "model", intermediate_size=32768)
    experiment = open_experiment(DIALOGUE, model, device="cuda", token_budget=16384)
    examples = make_examples(experiment.play_groups(0, 32, "test"), experiment.config)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**30
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        figures = Reinforcing(experiment, tmp_path).backward(examples)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert figures["grad_norm"] > 0
    assert experiment.engine.token_budget < 16384


def test_a_gradient_that_is_not_finite_never_reaches_the_optimiser(tiny_model, tmp_path):
    experiment = open_experiment(DIALOGUE, tiny_model)
    traces = experiment.play_groups(0, 1, "test")[0][0].traces
    with pytest.raises(Failure, match="not finite"):
        Reinforcing(experiment, tmp_path).backward([Example(traces, 0, 1e300)])


def test_the_private_methods_that_we_replace_still_exist():
    assert "_get_per_token_logps_and_entropies" in inspect.getsource(GRPOTrainer._compute_loss)
    assert list(inspect.signature(GRPOTrainer._save_checkpoint).parameters) == ["self", "model", "trial"]
