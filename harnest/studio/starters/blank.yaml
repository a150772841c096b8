version: 1

nodes:
  - id: begin
    kind: begin

  - id: end
    kind: end

edges: []
