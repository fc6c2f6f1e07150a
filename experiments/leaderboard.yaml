title: All models
models:
  - {model: rerank, seeds: [0, 1, 2]}
  - {model: repeatattn, seeds: [0, 1, 2]}
  - vstan
  - {model: srmgnn, recipe: tuned, label: srmgnn (tuned)}
  - {model: ssgnn, recipe: tuned, label: ssgnn (tuned)}
  - {model: dsetrec, recipe: tuned, label: dsetrec (tuned)}
  - {model: srgnn, recipe: tuned, label: srgnn (tuned)}
  - srmgnn
  - ssgnn
  - dsetrec
  - srgnn
  - gcegnn
  - casif
  - dhcn
  - narm
  - stamp
  - gru4rec
  - fpmc
  - bprmf
  - itemknn
  - rules
  - spop
  - pop
data: [diginetica, yoochoose1_64, tmall]
baseline: srgnn
