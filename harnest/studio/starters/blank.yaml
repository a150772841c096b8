version: 1

nodes:
  - id: begin
    kind: begin
    position: {x: 0, y: 0}

  - id: end
    kind: end
    position: {x: 0, y: 480}

edges: []
