description: Li et al.'s Trans-SVNet cascade as reference trials, then a search around it. --trials 1 with --set backbone.trials=1 runs the paper alone.
split: 40/8/32
backbone:
  trials: 4
  keep: 1
  model: resnet50.tv_in1k
  task: phase
  normalization: cholec80
  head_hidden: 512
  head_lr_multiple: 10
  optimizer: sgd
  weight_decay: 5e-6
  batch_size: 100
  epochs: 20
  lr: {log: [1e-3, 1e-2]}
  schedule: {choice: [constant, cosine]}
  reference:
    - {lr: 5e-3, schedule: constant}
phase_model:
  trials: 30
  architecture: trans_svnet
  epochs: 25
  tecno_training: {lr: 5e-4, epochs: 25, class_weights: median_frequency}
  transition: {context: {choice: [clip, full]}}
  lr: {log: [3e-4, 3e-3]}
  sequence_length: {int: [10, 60]}
  positions: {choice: [false, true]}
  output_layer: {choice: [false, true]}
  reference:
    - lr: 1e-3
      sequence_length: 30
      positions: false
      output_layer: false
      transition: {context: clip}
cascade:
  buffer_size: {sweep: [1, 10, 30, 100, 200]}
  threshold: {sweep: {from: 0, to: 1, step: 0.01}}
