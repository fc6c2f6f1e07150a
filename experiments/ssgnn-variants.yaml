title: Ss-GNN's variants
models:
  - ssgnn
  - {model: ssgnn, model.delta: 0.0, label: ssgnn variant=base}  # which ssgnn-delta runs too
  - {model: ssgnn, vary: {model.variant: [P, 1, 2, 3]}}
data: [tmall, yoochoose1_64]
baseline: ssgnn variant=base
