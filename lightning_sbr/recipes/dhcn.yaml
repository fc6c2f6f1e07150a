paper:
  default:
    batch_size: 100
    optimizer: {lr: 1.0e-3, weight_decay: 0.0, decay: 1.0}
    trainer: {max_epochs: 30}
  tmall:
    model: {layers: 1, beta: 0.02, positions: false}
