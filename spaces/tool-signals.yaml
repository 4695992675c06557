description: Phase models on the annotated tool signals. Needs no pictures and no GPU.
backbone: tool_signals
phase_model:
  trials: 10
  epochs: 12
  schedule: cosine
  lr: {log: [2e-3, 8e-3]}
  smoothing_loss: {choice: [0, 0.15]}
  time_masking: {uniform: [0, 0.3]}
  architecture:
    choice:
      tecno:
        stages: {choice: [1, 2]}
        layers: {int: [8, 11]}
        channels: {choice: [16, 32]}
        dropout: {uniform: [0.1, 0.5]}
      lstm:
        hidden: {choice: [32, 64]}
        sequence_length: {choice: [100, 200, 500]}
  transition: {context: full, epochs: 8}
cascade:
  buffer_size: {sweep: [1, 10, 30, 100, 200]}
  threshold: {sweep: {from: 0, to: 1, step: 0.02}}
