# The paper makes this sweep on unfiltered data, which is not published.
title: DSETRec's batch size
models: [dsetrec]
data: [yoochoose1_64, diginetica]
vary: {batch_size: [32, 64, 128, 256]}
