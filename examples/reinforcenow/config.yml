project_name: Stock clerk
dataset_type: rl
data:
  train_file: train.jsonl
  batch_size: 4
  group_size: 8
model:
  path: Qwen/Qwen3-0.6B
  qlora_rank: 16
algorithm:
  loss_fn: ppo
  adv_estimator: grpo
  kl_penalty_coef: 0.01
rollout:
  max_turns: 3
  max_context_window: 1024
  termination_policy: last_tool
  reasoning_mode: disabled
  max_tool_response: 50
trainer:
  num_epochs: 10
  learning_rate: 0.0001
  save_step: 20
