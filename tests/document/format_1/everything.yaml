# Every field of version 1. Documents like this exist, so it must always load as it is.
$schema: ./harnest.schema.json
version: 1
id: every-field
description: Uses every field.
max_iterations: 20
on_max_iterations: gave-up
harness_id: null

agents:
  planner:
    instruction: Plan {{ initial_input.topic }}.
    description: Plans.
    tools: [shout]
    script: '{"parts": ["a", "b"], "turn": {{ turn }}}'
    history: turn
    max_turns: 3
    settings: {temperature: 0}
    speak: false
  hosted:
    model: openai:gpt-5

tools:
  shout: format_1_code:shout
  choose: format_1_code:choose

nodes:
  - id: start
    kind: begin
    description: The topic.
    position: {x: 0, y: 12.5}
    input_schema: {type: object, required: [topic]}
  - id: plan
    kind: agent
    agent_id: planner
    input_template: "{{ initial_input.topic }}"
    response_format: {type: object, required: [parts]}
    input_schema: {type: string}
    profile_id: fast
  - id: split
    kind: fan_out
    specs:
      - kind: map
        target_node_id: each
        source_node_id: plan
        source_path: parts
        on_failure: fail_fast
        max_concurrency: 2
      - {kind: broadcast, target_node_id: copies, count: 2, on_failure: drain_then_fail}
      - {kind: tee, target_node_ids: [nested], on_failure: collect}
  - id: each
    kind: tool_call
    tool_id: shout
    arguments: {text: "{{ fanout_item }}", times: 2}
  - id: copies
    kind: tool_call
    tool_id: shout
    arguments_template: '{"text": "{{ fanout_index }}"}'
    output_schema: {type: integer}
  - id: nested
    kind: graph
    graph_id: inner
    input_template: "{{ nodes.plan.parsed.turn }}"
  - id: gather
    kind: fan_in
    aggregate_template: |
      {{ [nodes.each | map(attribute="text") | list, nodes.copies[1].parsed, nodes.nested.text] }}
    output_schema: {type: array}
  - id: confirm
    kind: tool_call
    tool_id: system__ask_user
    arguments:
      prompt: Send {{ nodes.gather.text }}?
      response_schema: {enum: [yes, no]}
  - id: done
    kind: end
    output_template: "{{ nodes.gather.parsed }}"
    output_schema: {type: array}
  - id: gave-up
    kind: end

edges:
  - {kind: static, from_node: start, to_node: plan}
  - kind: conditional
    from_node: plan
    router: {kind: callable, callable_id: choose, to_nodes: [split, gave-up]}
  - {from_node: each, to_node: gather}
  - {from_node: copies, to_node: gather}
  - {from_node: nested, to_node: gather}
  - {from_node: gather, to_node: confirm}
  - kind: conditional
    from_node: confirm
    router:
      kind: json_path
      branches:
        - conditions: [{path: response, op: eq, value: yes}]
          to_node: done
      default_to: plan
