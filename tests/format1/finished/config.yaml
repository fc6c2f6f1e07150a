model:
  name: srgnn
  dim: 4
  steps: 1
data:
  name: demo
  sessions: 100
  items: 30
  mean_length: 5.0
recipe: paper
seed: 0
batch_size: 100
select: false
refit: true
test: true
ks:
- 10
- 20
monitor: null
patience: 3
min_gain: 0.01
optimizer:
  name: adam
  lr: 0.001
  weight_decay: 1.0e-05
  decay: 0.1
  decay_every: 3
loss:
  name: cross_entropy
  label_smoothing: 0.0
  precision: float32
  negatives: 2048
  popularity_power: 0.0
  score_penalty: 1.0
trainer:
  max_epochs: 2
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  gradient_clip_val: null
  limit_train_batches: null
  enable_progress_bar: true
wandb:
  mode: disabled
  project: null
  entity: null
  group: null
