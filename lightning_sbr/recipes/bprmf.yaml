paper: {}
# For `sbr check`, whose data is too small for ten passes at the paper's rate.
check:
  default:
    model: {rate: 0.3}
