description: ResNet-152 tool features into RNN, GRU and LSTM as reference trials, then a search around them. Score it with `cholec test --refit`.
# The report validates on its training videos. Here videos 33-40 validate, and the refit trains on 1-40.
split: 32/8/40
backbone:
  trials: 4
  keep: 1
  model: resnet152.tv_in1k
  task: tools
  optimizer: sgd
  epochs: 3
  batch_size: 32  # the report gives neither this nor a momentum
  crop: resized
  color_jitter: 0
  rotation: 0
  lr: {log: [1e-3, 3e-2]}
  reference:
    - {lr: 1e-3}
phase_model:
  trials: 40
  epochs: 50
  architecture: {choice: [rnn, gru, lstm]}
  hidden: {choice: [64, 128, 256]}  # the report gives none; its trials have 64
  sequence_length: {choice: [100, 200, 400]}
  carry_state: {choice: [false, true]}
  optimizer:
    choice:
      sgd: {lr: {log: [1e-3, 1e-1]}}
      adam: {lr: {log: [1e-4, 3e-3]}}
  transition: {context: clip}
  reference:
    - {architecture: rnn, sequence_length: 100, carry_state: false, optimizer: sgd, lr: 1e-3}
    - {architecture: gru, sequence_length: 100, carry_state: false, optimizer: sgd, lr: 1e-3}
    - {architecture: lstm, sequence_length: 100, carry_state: false, optimizer: sgd, lr: 1e-3}
    - {architecture: rnn, sequence_length: 200, carry_state: false, optimizer: sgd, lr: 1e-3}
    - {architecture: gru, sequence_length: 200, carry_state: false, optimizer: sgd, lr: 1e-3}
    - {architecture: lstm, sequence_length: 200, carry_state: false, optimizer: sgd, lr: 1e-3}
