paper:
  default:
    model: {repeats: false}
    batch_size: 64
    loss: {name: top1, negatives: 512, popularity_power: 1.0}
    optimizer: {lr: 1.0e-4, weight_decay: 0.0, decay: [0.5, 0.2], decay_every: 5}
    trainer: {max_epochs: 20}
tuned:
  default:
    model: {dim: 100, outer: mean}
