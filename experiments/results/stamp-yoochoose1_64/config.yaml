model:
  name: stamp
  dim: 100
data:
  name: yoochoose1_64
recipe: paper
seed: 0
batch_size: 512
select: true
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
  lr: 0.003
  weight_decay: 0.0
  decay: 1.0
  decay_every: 3
loss:
  name: cross_entropy
  label_smoothing: 0.0
  precision: auto
  negatives: 2048
  popularity_power: 0.0
  score_penalty: 1.0
trainer:
  max_epochs: 10
  accelerator: auto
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
