# Scores at K = 10 are among the report's other measures.
title: DSETRec with and without positions
models:
  - dsetrec
  - {model: dsetrec, model.positions: true, label: dsetrec with positions}
data: [yoochoose1_64, diginetica, yoochoose1_4]
optional: [yoochoose1_4]
