# JIGSAWS (Johns Hopkins University and Intuitive Surgical): the folder of its suturing task, through the first camera.
# The other tasks have other gestures, which go under `phases` in dataset.yaml.
phases: [G1, G2, G3, G4, G5, G6, G8, G9, G10, G11]
tools: []
fps: 30
group_pattern: '_([A-Z])\d+$'  # the surgeon
phase_annotations:
  files: transcriptions
  rows: segments
  start: 1
  end: 2
  phase: 3
  unit: frames
  ends: inclusive
videos:
  files: [video/*_capture1*, videos, frames]
