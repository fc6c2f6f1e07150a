paper:
  default:
    model: {delta: 0.01}
    batch_size: 100
    optimizer: {lr: 1.0e-3, weight_decay: 1.0e-5, decay: 0.1, decay_every: 3}
    trainer: {max_epochs: 20}
  yoochoose1_64:
    model: {delta: 0.005}
