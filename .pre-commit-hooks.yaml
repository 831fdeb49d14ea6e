- id: opgraph-audit
  name: opgraph audit
  description: Audit the saved models that a commit changes.
  entry: opgraph audit --db ":memory:" --fail-on error
  language: python
  additional_dependencies: [onnx]
  files: '(\.(onnx|pdmodel)|(^|/)(__model__|(model|inference)\.json))$'
  require_serial: true
