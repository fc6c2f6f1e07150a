# The report's other measures are the paper's table of time, parameters and memory.
title: Ss-GNN and its baselines
models:
  - {model: ssgnn, seeds: [0, 1, 2]}
  - dhcn
  - gcegnn
  - casif
  - srgnn
  - stamp
  - narm
  - gru4rec
  - fpmc
  - itemknn
  - pop
  - spop
data: [tmall, yoochoose1_64]
baseline: gcegnn
