- id: opgraph-audit
  name: opgraph audit
  description: Audit the saved models whose graphs, weights or archives a commit changes.
  entry: opgraph audit --db ":memory:" --fail-on error --changed
  language: python
  additional_dependencies: [onnx]
  # A model is told by its content, and weights can have any name. These only save time.
  exclude: '(?i)\.(py|ipynb|md|rst|txt|ya?ml|toml|cfg|lock|sh|[jt]s|html|css|c|cc|cpp|h|png|jpe?g|svg)$'
  require_serial: true
