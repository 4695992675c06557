description: Real pictures on a CPU, from Cholec80's videos 1-5 and 41 and a frozen ResNet-18. Too few videos to rank models.
split: {train: 1-4, val: 5, test: 41}
backbone:
  model: resnet18.a1_in1k
  task: frozen
  image_size: 160
phase_model:
  trials: 10
  epochs: 30
  schedule: cosine
  lr: {log: [1e-3, 1e-2]}
  feature_dropout: {uniform: [0, 0.5]}
  class_weights: {choice: [none, median_frequency]}
  pruning: {grace: 10}
  architecture:
    choice:
      tecno: {stages: {choice: [1, 2]}, layers: {int: [4, 8]}}
      lstm: {hidden: {choice: [32, 64]}, sequence_length: {choice: [25, 50]}}
  transition: {epochs: 15}
cascade:
  buffer_size: {sweep: [1, 3, 10, 25, 50]}
  threshold: {sweep: {from: 0, to: 1, step: 0.02}}
