# Validation scores after each of ten epochs, with no early stop.
title: SRMGNN and SR-GNN, epoch by epoch
models: [srgnn, srmgnn]
data: [diginetica, yoochoose1_64, yoochoose1_4]
optional: [yoochoose1_4]
settings: {trainer.max_epochs: 10, patience: 10, refit: false}
