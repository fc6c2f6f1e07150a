# What every network's recipes start from. docs/choices.md says how these were chosen.
tuned:
  default:
    batch_size: 512
    monitor: both
    patience: 2
    min_gain: 0.05
    scoring: {cosine: 11.0, dropout: 0.25, repeat_bonus: true, categories: true, trend: 0.5}
    loss: {name: auto, negatives: 4096, popularity_power: 0.5, label_smoothing: 0.3}
    optimizer: {lr: 3.0e-3, weight_decay: 0.0, decay: 1.0, average: 0.5}
    trainer: {max_epochs: 30}
  diginetica:
    scoring: {cosine: 10.0}
  yoochoose1_64:
    scoring: {cosine: 12.0}
  yoochoose1_4:
    scoring: {cosine: 12.0}
  tmall:
    scoring: {cosine: 9.0}
