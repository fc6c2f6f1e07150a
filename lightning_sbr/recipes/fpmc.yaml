paper:
  default:
    batch_size: 512
    loss: {name: bpr, negatives: 64, popularity_power: 0.5}
    optimizer: {lr: 1.0e-3, weight_decay: 0.0, decay: 1.0}
    trainer: {max_epochs: 30}
