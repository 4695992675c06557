description: Everything, budgeted for a night on four T4s. Check the budget on your machine with --dry-run.
backbone:
  trials: 12
  keep: 2
  out_of_fold: 4
  model: {choice: [resnet50.tv_in1k, resnet50.a1_in1k, convnext_tiny.fb_in22k]}
  task:
    choice:
      phase: {clip_length: {choice: [1, 8, 16]}}
      tools: {}
      both: {clip_length: {choice: [1, 8, 16]}, tool_weight: {log: [1, 30]}}
  optimizer:
    choice:
      adamw: {lr: {log: [2e-5, 5e-4]}, weight_decay: {log: [1e-3, 1e-1]}}
      sgd: {lr: {log: [1e-3, 1e-2]}, weight_decay: {log: [1e-6, 1e-4]}}
  head_lr_multiple: 10
  schedule: cosine
  epochs: {int: [4, 8]}
  batch_size: {choice: [64, 128]}
  frozen_stages: {int: [0, 3]}
  crop: {choice: [shift, resized]}
  color_jitter: {uniform: [0.1, 0.4]}
  rotation: {uniform: [0, 30]}
  class_weights: {choice: [none, median_frequency]}
  pruning: {grace: 2}
  scored_by: {lr: 1e-3, schedule: cosine, feature_dropout: 0.3}
phase_model:
  trials: 200
  epochs: 24
  optimizer: adamw
  schedule: cosine
  lr: {log: [2e-4, 5e-3]}
  weight_decay: {log: [1e-4, 1e-1]}
  class_weights: {choice: [none, median_frequency]}
  label_smoothing: {choice: [0, 0.1]}
  smoothing_loss: {choice: [0, 0.15, 0.5]}
  feature_dropout: {uniform: [0, 0.7]}
  feature_noise: {uniform: [0, 1]}
  time_masking: {uniform: [0, 0.4]}
  time_warp: {uniform: [0, 1.2]}
  stride: {choice: [1, 4, 8]}
  memory: {choice: [none, totals, peaks, both]}
  ensemble: {choice: [1, 3]}
  architecture:
    choice:
      tecno: {stages: {int: [1, 3]}, layers: {int: [5, 11]}, channels: {choice: [32, 64]}}
      min_gru: {layers: {int: [1, 4]}, channels: {choice: [32, 64, 128]}}
      lstm: &recurrent {hidden: {choice: [64, 128, 256]}, sequence_length: {choice: [100, 200, 500]}}
      gru: *recurrent
      rnn: *recurrent
      trans_svnet:
        epochs: 6
        sequence_length: {int: [10, 60]}
        width: {choice: [null, 16]}
        positions: {choice: [false, true]}
        output_layer: {choice: [false, true]}
        tecno_training: {lr: 1e-3, epochs: 20, schedule: cosine, feature_dropout: 0.3}
  transition: {context: full}
cascade:
  buffer_size: {sweep: [1, 10, 30, 100, 200]}
  threshold: {sweep: {from: 0, to: 1, step: 0.01}}
