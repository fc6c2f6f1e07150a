# All have the recipe's learning rate, as the paper names no other.
title: Ss-GNN's optimiser
models: [ssgnn]
data: [tmall, yoochoose1_64]
vary: {optimizer.name: [adam, sgd, momentum, rmsprop]}
