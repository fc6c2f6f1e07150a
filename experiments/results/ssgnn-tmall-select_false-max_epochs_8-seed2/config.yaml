model:
  name: ssgnn
  dim: 100
  delta: 0.01
  variant: full
data:
  name: tmall
recipe: paper
first: null
seed: 2
batch_size: 100
shuffle: examples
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
  epsilon: 1.0e-08
  schedule: steps
  decay: 0.1
  decay_every: 3
  average: 0.0
  table_rate: 1.0
loss:
  name: cross_entropy
  label_smoothing: 0.0
  precision: auto
  negatives: 2048
  popularity_power: 0.0
  score_penalty: 1.0
scoring:
  cosine: 0.0
  dropout: 0.0
  repeat_bonus: false
  categories: false
  trend: 0.0
trainer:
  max_epochs: 8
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
