# Serial, so that one process sees all the files: a finding in one may depend on whether another is migrated too.
- id: npumigrate
  name: npumigrate
  description: Migrate TensorFlow 1.x code to Ascend NPUs, rewriting the files.
  entry: npumigrate --inplace
  language: python
  types_or: [python, jupyter]
  require_serial: true
- id: npumigrate-check
  name: npumigrate-check
  description: Show the edits that npumigrate would make, and fail if there are any.
  entry: npumigrate --check
  language: python
  types_or: [python, jupyter]
  require_serial: true
