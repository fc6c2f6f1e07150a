title: The weight of Ss-GNN's self-supervised loss
models: [ssgnn]
data: [tmall, yoochoose1_64]
vary: {model.delta: [0.0, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2]}
