title: Ss-GNN's variants
models:
  - ssgnn
  - {model: ssgnn, vary: {model.variant: [base, P, 1, 2, 3]}}
data: [tmall, yoochoose1_64]
baseline: ssgnn variant=base
