# An agent reads each review, all at once, and another writes a verdict from their notes.
#
#     harnest run examples/map_reduce --input @examples/map_reduce/reviews.yaml
#
# It runs offline, on the agents' scripts. For a real model, set HARNEST_MODEL to a name such as
# openai:gpt-5, or to the URL of a local server, such as http://127.0.0.1:8080/v1.
version: 1
id: map-reduce
description: Boil a product's reviews down to one verdict.

agents:
  reader:
    instruction: Give the main point of this review of {{ initial_input.product }}, in one line.
    settings: {max_tokens: 200}
    speak: false
    script: "{{ input.split('.')[0] }}."
  editor:
    instruction: From these notes, write a verdict of two sentences for a buyer.
    settings: {max_tokens: 400}
    speak: false
    script: "Buyers say: {{ input.replace('- ', '').splitlines() | join(' ') }}"

nodes:
  - id: start
    kind: begin
    input_schema:
      type: object
      properties:
        product: {type: string}
        reviews: {type: array, items: {type: string}, minItems: 1}
      required: [product, reviews]

  - id: split
    kind: fan_out
    specs:
      - kind: map
        source_node_id: start
        source_path: reviews
        target_node_id: read
        max_concurrency: 8
        on_failure: collect  # One review that fails is left out, and counted.

  - id: read
    kind: agent
    agent_id: reader
    input_template: "{{ fanout_item }}"

  - id: notes
    kind: fan_in
    aggregate_template: |
      {% for note in nodes.read if not note.error -%}
      - {{ note.text }}
      {% endfor %}

  - id: conclude
    kind: agent
    agent_id: editor
    input_template: "{{ nodes.notes.text }}"

  - id: done
    kind: end
    output_template: |
      {
        "verdict": {{ nodes.conclude.text | tojson }},
        "read": {{ nodes.read | rejectattr("error") | list | length }},
        "failed": {{ nodes.read | selectattr("error") | list | length }}
      }
    output_schema: {type: object, required: [verdict, read, failed]}

edges:
  - {from_node: start, to_node: split}
  - {from_node: read, to_node: notes}
  - {from_node: notes, to_node: conclude}
  - {from_node: conclude, to_node: done}
