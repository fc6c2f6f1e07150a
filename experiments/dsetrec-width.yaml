# The paper makes this sweep on unfiltered data, which is not published.
title: DSETRec's width
models: [dsetrec]
data: [yoochoose1_64, diginetica]
vary: {model.dim: [64, 128, 256, 512]}
