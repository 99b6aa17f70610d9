# Stands in for a model: toolgate run --agent changes --input '{"commits": 3}' --script examples/changes.script.yaml
turns:
  - calls:
      - { tool: files__read_text_file, args: { path: architecture.md, head: 1 } }
  - say: A model would sum up the changes here.
