# One agent writes a slogan and another judges it, until the judge is content or the steps run out.
#
#     harnest run examples/producer_judge --input "a bicycle repair shop"
#
# It runs offline, on the agents' scripts. For a real model, set HARNEST_MODEL to a name such as
# openai:gpt-5, or to the URL of a local server, such as http://127.0.0.1:8080/v1.
version: 1
id: producer-judge
description: Write a slogan, and revise it until a judge accepts it.

max_iterations: 8  # The begin node, three rounds of two nodes, and a last draft or the end.
on_max_iterations: gave_up

agents:
  writer:
    instruction: You write slogans. Reply with one slogan alone.
    settings: {max_tokens: 200}
    script: |
      {% if "The judge says" in input %}Trust us.
      {%- else %}For quality, for value and for service with a smile, come to us today.{% endif %}
  critic:
    instruction: Judge this slogan for {{ initial_input }}. Accept it if it is short and memorable.
    history: turn
    script: |
      {% if input | wordcount <= 8 %}{"feedback": "Good.", "accepted": true}
      {%- else %}{"feedback": "Make it shorter.", "accepted": false}{% endif %}

nodes:
  - id: start
    kind: begin
    input_schema: {type: string, minLength: 1, description: What the slogan is for.}

  - id: produce
    kind: agent
    agent_id: writer
    input_template: |
      Write a slogan for {{ initial_input }}.
      {% if nodes.judge is defined -%}
      Your last one was: {{ nodes.produce.text }}
      The judge says: {{ nodes.judge.parsed.feedback }}
      {%- endif %}

  - id: judge
    kind: agent
    agent_id: critic
    input_template: "{{ nodes.produce.text }}"
    response_format:
      type: object
      properties:
        feedback: {type: string, maxLength: 200, description: The one change that would help most.}
        accepted: {type: boolean}
      required: [feedback, accepted]
      additionalProperties: false

  - id: accepted
    kind: end
    output_template: "Accepted: {{ nodes.produce.text }}"

  - id: gave_up
    kind: end
    output_template: "Not accepted: {{ nodes.produce.text }}"

edges:
  - {from_node: start, to_node: produce}
  - {from_node: produce, to_node: judge}
  - kind: conditional
    from_node: judge
    router:
      kind: json_path
      branches:
        - conditions: [{path: accepted, op: eq, value: true}]
          to_node: accepted
      default_to: produce
