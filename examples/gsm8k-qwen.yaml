# GSM8K with Qwen2.5-0.5B-Instruct on one GPU. NOT YET RUN: see docs/results.md.
#   rl-cli train gsm8k --config examples/gsm8k-qwen.yaml
base_model: Qwen/Qwen2.5-0.5B-Instruct
total_steps: 400 # about two passes over the train questions
batch_size: 32
group_size: 8
max_tokens: 512
learning_rate: 2.0e-5
lora_rank: 32
lora_alpha: 32
eval_every: 50 # the best of these checkpoints on validation is the one that is scored
eval_size: 500
test_size: 1319 # all of them
