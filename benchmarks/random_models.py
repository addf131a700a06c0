"""Randomly initialised models of real shapes, for machines that cannot download one."""

import json
import sys
from pathlib import Path

SHAPES = {
    "qwen2.5-0.5b": (151936, 896, 4864, 24, 14, 2, True),
    "qwen2.5-7b": (152064, 3584, 18944, 28, 28, 4, False),
}
FIELDS = (
    "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers",
    "num_attention_heads", "num_key_value_heads", "tie_word_embeddings",
)  # fmt: skip
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


def save(shape: str, folder: Path) -> None:
    import torch
    from tokenizers import pre_tokenizers
    from transformers import AutoModelForCausalLM, Qwen2Config, Qwen2Tokenizer

    config = Qwen2Config(**dict(zip(FIELDS, SHAPES[shape], strict=True)), eos_token_id=0)
    marks = ["<|endoftext|>", "<system>", "<user>", "<assistant>"]
    # With no merges, each character of a prompt is one token. The rest of the vocabulary is only sampled.
    words = [*marks, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    words += [f"x{index}" for index in range(len(words), config.vocab_size)]
    vocabulary = {word: index for index, word in enumerate(words)}
    Qwen2Tokenizer(vocabulary, [], extra_special_tokens=marks, chat_template=TEMPLATE).save_pretrained(folder)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)


def set_reply_length(folder: Path, mean: int) -> None:
    """Makes one token in `mean` an end token. Replies then have the same spread of lengths on both sides."""
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    ends = [0, *range(size - size // mean, size)]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))


if __name__ == "__main__":
    save(sys.argv[1], Path(sys.argv[2]))
