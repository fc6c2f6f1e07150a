# SRMGNN against its eight baselines. The report's curves are the paper's figures of each epoch.
title: SRMGNN and its baselines
models:
  - {model: srmgnn, seeds: [0, 1, 2]}
  - srgnn
  - stamp
  - narm
  - gru4rec
  - fpmc
  - bprmf
  - itemknn
  - spop
  - pop
data: [diginetica, yoochoose1_64, yoochoose1_4]
optional: [yoochoose1_4]
baseline: srgnn
