title: A small study on generated data
models: [spop, rules, vstan, stamp]
data: [demo]
seeds: [0]
settings: {trainer.max_epochs: 5}
