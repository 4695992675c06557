# MultiBypass140 (CAMMA, University of Strasbourg). Two of its labels lie over the phases, and are not phases.
phases: [preparation, gastric_pouch_creation, omentum_division, gastrojejunal_anastomosis, anastomosis_test,
  jejunal_separation, closure_petersen_space, jejunojejunal_anastomosis, closure_mesenteric_defect,
  cleaning_coagulation, disassembling, other_intervention]
tools: []
first_id: 0
phase_annotations:
  files: "**/labels_by70/*.json"
  records: phases
  rows: segments
  start: start
  end: end
  phase: label_id
  unit: milliseconds
  ends: exclusive
  ignore: [12, 13]
videos:
  files: ["**/videos", "**/frames"]
