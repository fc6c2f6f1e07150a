paper:
  default:
    batch_size: 100
    optimizer: {lr: 1.0e-3, weight_decay: 1.0e-5, decay: 0.1, decay_every: 3}
    trainer: {max_epochs: 20}
  diginetica:
    model: {hops: 2, dropout_gcn: 0.2}
  tmall:
    model: {dropout_gcn: 0.6, dropout_local: 0.5}
