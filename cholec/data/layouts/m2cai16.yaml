# M2CAI16's workflow challenge: Cholec80's form with eight phases, and each file beside its video.
phases: [TrocarPlacement, Preparation, CalotTriangleDissection, ClippingCutting, GallbladderDissection,
  GallbladderPackaging, CleaningCoagulation, GallbladderRetraction]
tools: []
fps: 25
phase_annotations:
  files: ["**/*workflow_video_[0-9][0-9].txt", "**/*workflow_video_[0-9][0-9]_pred.txt"]
  rows: frames
  unit: frames
videos:
  files: ["**/*workflow_video_[0-9][0-9].*", videos, frames]
