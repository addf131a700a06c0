"""Writes a run's model as one folder that needs only transformers, and checks it by loading it again."""

import gc
import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import AutoTokenizer

from ..agent.errors import Failure, UsageError
from .chat_format import ChatFormat
from .files import Json
from .model_card import model_card
from .models import load_model, with_adapter
from .runs import Run
from .transcripts import recent_prompts

CPU = torch.device("cpu")
PROMPTS = 3
ANY_PROMPT = [{"role": "user", "content": "What is 12 + 30?"}]
TOKENS = 24
TOLERANCE = 1e-2  # in any log-prob


def export_run(run: Run, folder: Path, result: Json | None) -> Json:
    """The merge is made and saved in fp32: in bf16 much of a small adapter would round away."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already holds something. Give a new or empty folder.")
    config = run.spec()["config"]
    is_whole = config["finetune"] == "full"
    source = str(run.trained) if is_whole else config["base_model"]
    # A QLoRA adapter has learned on the rounded weights, so those are what it is merged into.
    model = load_model(source, torch.float32, CPU, four_bit=config["finetune"] == "qlora")
    model = model.dequantize() if config["finetune"] == "qlora" else model
    model = model if is_whole else with_adapter(model, run.trained)
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    chat_format = ChatFormat(tokenizer, model.generation_config.eos_token_id, config["thinking"])
    prompts = [
        chat_format.prompt_ids(messages, []) for messages in recent_prompts(run)[:PROMPTS] or [ANY_PROMPT]
    ]
    expected = [_answer(model, ids, chat_format) for ids in prompts]

    draft = folder.with_name(f".{folder.name}.draft")
    try:
        model = model if is_whole else model.merge_and_unload()
        model.generation_config.eos_token_id = sorted(chat_format.stop_ids)
        model.save_pretrained(draft)
        chat_format.tokenizer.save_pretrained(draft)
        model_card(run, result).save(draft / "README.md")
        del model
        gc.collect()
        reloaded = load_model(str(draft), torch.float32, CPU)
        for ids, (reply, log_probs) in zip(prompts, expected, strict=True):
            found_reply, found = _answer(reloaded, ids, chat_format)
            if found_reply != reply or not torch.allclose(found, log_probs, atol=TOLERANCE):
                raise Failure("The merged model answers otherwise than the adapter, so it was not kept.")
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    size = sum(path.stat().st_size for path in folder.iterdir())
    return {"run_id": run.id, "folder": str(folder), "bytes": size, "checked_prompts": len(prompts)}


@torch.no_grad()
def _answer(model: Any, ids: list[int], chat_format: ChatFormat) -> tuple[list[int], torch.Tensor]:
    prompt = torch.tensor([ids])
    reply = model.generate(
        input_ids=prompt, max_new_tokens=TOKENS, do_sample=False, eos_token_id=sorted(chat_format.stop_ids)
    )
    return reply[0].tolist(), model(input_ids=reply).logits[0, len(ids) - 1 :].log_softmax(-1)
