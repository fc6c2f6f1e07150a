tuned: {}
