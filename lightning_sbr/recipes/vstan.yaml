tuned:
  diginetica:
    model: {click_decay: 0.7, distance_decay: 0.05, idf: 10.0}
  yoochoose1_64:
    model: {neighbours: 500, click_decay: 0.7, session_decay: 0.3, shared_decay: 1.0}
  tmall:
    model: {neighbours: 500, click_decay: 0.1, shared_decay: 0.05, distance_decay: 0.6}
