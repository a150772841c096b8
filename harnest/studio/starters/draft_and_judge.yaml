# It runs offline, on the agents' scripts. For a real model, give each agent a `model`, such as
# openai:gpt-5, or set HARNEST_MODEL.
version: 1
description: A writer drafts, and a judge sends the draft back until it is good.
max_iterations: 20

agents:
  writer:
    instruction: Write a one-line slogan. If you are given feedback, follow it.
    script: >-
      {% if turn == 1 %}A product that is quite good in many ways.{% else %}Made for Mondays.{% endif %}
  critic:
    instruction: Accept a slogan only if it is short and memorable. Otherwise, say how to mend it.
    script: >-
      {% if turn == 1 %}{"accept": false, "feedback": "Make it shorter."}
      {%- else %}{"accept": true, "feedback": "Good."}{% endif %}

nodes:
  - id: begin
    kind: begin
    input_schema:
      type: object
      properties:
        product: {type: string, default: a coffee mug}
      required: [product]

  - id: draft
    kind: agent
    agent_id: writer
    input_template: |-
      The product: {{ initial_input.product }}
      {% if nodes.judge is defined %}Feedback: {{ nodes.judge.parsed.feedback }}{% endif %}

  - id: judge
    kind: agent
    agent_id: critic
    input_template: "{{ nodes.draft.text }}"
    response_format:
      type: object
      properties:
        accept: {type: boolean}
        feedback: {type: string}
      required: [accept, feedback]

  - id: end
    kind: end
    output_template: "{{ nodes.draft.text }}"

edges:
  - {from_node: begin, to_node: draft}
  - {from_node: draft, to_node: judge}
  - kind: conditional
    from_node: judge
    router:
      kind: json_path
      branches:
        - conditions:
            - {path: accept, op: eq, value: true}
          to_node: end
      default_to: draft
