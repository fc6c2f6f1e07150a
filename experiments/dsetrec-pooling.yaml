title: DSETRec's pairs of poolings
models: [dsetrec]
data: [yoochoose1_64]
vary:
  model.inner: [mean, sum, max, min]
  model.outer: [sum, mean, max, min]
