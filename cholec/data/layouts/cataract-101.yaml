# Cataract-101 (Klagenfurt University). One table lists the frame at which each phase starts, and another the lengths.
phases: [Incision, Viscous agent injection, Rhexis, Hydrodissection, Phacoemulsification, Irrigation and aspiration,
  Capsule polishing, Lens implant setting-up, Viscous agent removal, Tonifying and antibiotics]
tools: []
fps: 25
first_id: 1
phase_annotations:
  files: annotations.csv
  rows: starts
  video: VideoID
  start: FrameNo
  phase: Phase
  unit: frames
video_table:
  files: videos.csv
  video: VideoID
  length: Frames
  unit: frames
