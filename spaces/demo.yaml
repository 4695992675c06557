description: The demo's small search. Its backbone is tiny and starts from random weights, so nothing is downloaded.
split: 7/3/2
backbone:
  trials: 1
  keep: 1
  model: test_resnet
  weights: random
  task: both
  image_size: 48
  batch_size: 32
  epochs: 5
  lr: 5e-3
  schedule: cosine
  scored_by: {stages: 1, layers: 6, epochs: 5, lr: 5e-3}
phase_model:
  trials: 6
  epochs: 20
  schedule: cosine
  lr: {log: [3e-3, 2e-2]}
  pruning: {grace: 10}
  architecture:
    choice:
      tecno: {stages: 1, layers: {int: [4, 6]}, dropout: 0.2}
      lstm: {hidden: {choice: [16, 32]}}
  transition: {epochs: 8}
cascade:
  buffer_size: {sweep: [1, 3, 10, 20]}
  threshold: {sweep: {from: 0, to: 1, step: 0.05}}
