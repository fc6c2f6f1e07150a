paper:
  default:
    batch_size: 512
    # The authors add a batch's losses up, which to Adam is an epsilon 512 times smaller.
    optimizer: {lr: 3.0e-3, epsilon: 2.0e-11, weight_decay: 0.0, decay: 1.0}
    trainer: {max_epochs: 10}
