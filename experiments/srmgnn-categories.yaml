# The paper adds categories and a GRU to SR-GNN at once. This tells them apart.
title: What SRMGNN's categories add
models:
  - srgnn
  - {model: srmgnn, model.categories: false, label: srmgnn without categories}
  - srmgnn
data: [diginetica, yoochoose1_64]
baseline: srmgnn without categories
