# It runs offline, on the agent's script. For a real model, give the agent a `model`, such as
# openai:gpt-5, or set HARNEST_MODEL.
version: 1
description: An agent reads every note at once, and its headlines become one list.

agents:
  reader:
    instruction: Give this note a headline of a few words.
    script: "{{ input.split('.')[0] }}"
    speak: false

nodes:
  - id: begin
    kind: begin
    input_schema:
      type: object
      properties:
        notes:
          type: array
          items: {type: string}
          default:
            - Sales rose in May. Most of the rise came from returning customers.
            - The new warehouse opened. It ships in half the time.
            - Support is short of staff. Replies now take two days.
      required: [notes]

  - id: split
    kind: fan_out
    specs:
      - kind: map
        source_node_id: begin
        source_path: notes
        target_node_id: read

  - id: read
    kind: agent
    agent_id: reader
    input_template: "{{ fanout_item }}"

  - id: combine
    kind: fan_in
    aggregate_template: |-
      {% for headline in nodes.read -%}
      - {{ headline.text }}
      {% endfor %}

  - id: end
    kind: end
    output_template: "{{ nodes.combine.text | trim }}"

edges:
  - {from_node: begin, to_node: split}
  - {from_node: read, to_node: combine}
  - {from_node: combine, to_node: end}
