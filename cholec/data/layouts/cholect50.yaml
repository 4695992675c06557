# CholecT50 (CAMMA, University of Strasbourg). Its seven phases are Cholec80's. Labels and pictures are numbered by
# second, and some releases leave seconds out. A second has a row for each action triplet, which ends with the phase.
tools: []
fps: 1
sample_rate: 1
first_id: 0
phase_annotations:
  files: labels/*.json
  records: annotations
  rows: frames
  start: key
  phase: -1
  unit: seconds
  origin: 0
  step: 1
  partial: true
videos: {unit: seconds, origin: 0, partial: true}
