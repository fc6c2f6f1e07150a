model:
  name: dsetrec
  dim: 100
  inner: mean
  outer: mean
  positions: false
  repeats: true
data:
  name: yoochoose1_64
recipe: tuned
first: null
seed: 0
batch_size: 512
shuffle: examples
select: true
refit: true
test: true
ks:
- 10
- 20
monitor: both
patience: 2
min_gain: 0.05
optimizer:
  name: adam
  lr: 0.003
  weight_decay: 0.0
  epsilon: 1.0e-08
  schedule: steps
  decay: 1.0
  decay_every: 3
  average: 0.5
  table_rate: 1.0
loss:
  name: auto
  label_smoothing: 0.3
  precision: auto
  negatives: 4096
  popularity_power: 0.5
  score_penalty: 1.0
scoring:
  cosine: 12.0
  dropout: 0.25
  repeat_bonus: true
  categories: true
  trend: 0.5
trainer:
  max_epochs: 30
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  gradient_clip_val: null
  limit_train_batches: null
  enable_progress_bar: false
wandb:
  mode: auto
  project: null
  entity: null
  group: null
