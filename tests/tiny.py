"""Tiny random models of real architectures, with a word-level tokenizer."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

WORDS = [
    "<unk>",
    "<end>",
    "<system>",
    "<user>",
    "<assistant>",
    "<tool>",
    "say",
    "yes",
    "no",
    *"0123456789abcde",
]
END = WORDS.index("<end>")
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}> {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 512,
}
SHAPES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 512},
    "mistral": SHAPE | {"sliding_window": None},
    "lfm2": SHAPE | {"layer_types": ["conv", "full_attention"]},
}


def save_model(folder, kind="llama", **changes):
    words = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<end>", chat_template=TEMPLATE)
    tokenizer.save_pretrained(folder)
    ids = {"vocab_size": len(WORDS), "eos_token_id": END, "bos_token_id": None, "pad_token_id": None}
    # Wide weights make the outputs depend strongly on the context, so that a wrong mask shows.
    config = AutoConfig.for_model(
        kind, **ids | {"initializer_range": 0.15} | SHAPES.get(kind, SHAPE) | changes
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder
