# The report's breakdown is the paper's table of short and long prefixes.
title: DSETRec and its baselines
models:
  - {model: dsetrec, seeds: [0, 1, 2]}
  - srgnn
  - stamp
  - narm  # in its table of short and long prefixes only
  - gru4rec
  - fpmc
  - itemknn
  - pop
  - spop
data: [yoochoose1_64, diginetica, yoochoose1_4]
optional: [yoochoose1_4]
baseline: srgnn
