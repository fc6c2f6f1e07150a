model:
  name: srmgnn
  dim: 100
  steps: 1
data:
  name: diginetica
recipe: paper
seed: 0
batch_size: 100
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
  lr: 0.001
  weight_decay: 1.0e-05
  decay: 0.1
  decay_every: 3
loss:
  label_smoothing: 0.0
  precision: auto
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
  mode: auto
  project: null
  entity: null
  group: null
