description: Phase models on the annotated tool signals. Needs no pictures and no GPU.
backbone: tool_signals
phase_model:
  trials: 10
  stride: 8
  epochs: 60
  schedule: cosine
  keep_epoch: last
  optimizer: adamw
  weight_decay: 0.01
  lr: {log: [3e-3, 1.2e-2]}
  time_warp: {uniform: [0.4, 1.3]}
  label_smoothing: {choice: [0, 0.1]}
  ensemble: {choice: [1, 3]}
  pruning: {grace: 60}  # a cosine schedule ranks trials poorly before its end
  architecture:
    choice:
      tecno:
        stages: 1
        layers: {int: [2, 6]}
        dropout: {uniform: [0.1, 0.4]}
        memory: {choice: [totals, both]}
      min_gru:
        layers: {int: [2, 3]}
        dropout: {uniform: [0.1, 0.4]}
        memory: {choice: [none, peaks]}
  transition: {context: full, epochs: {choice: [10, 20]}}
cascade:
  buffer_size: {sweep: [1, 10, 30, 60, 100, 200]}
  per_phase: {choice: [false, true]}
  threshold: {sweep: {from: 0, to: 1, step: 0.02}}
