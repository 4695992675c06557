# Cholec80 (CAMMA, University of Strasbourg). Its phases, tools and folders are the defaults.
fps: 25
phase_annotations: {rows: frames, unit: frames}
