# It runs offline, on the agent's script. For a real model, give the agent a `model`, such as
# openai:gpt-5, or set HARNEST_MODEL.
version: 1
description: An agent drafts a reply, and a person decides whether it is sent.

agents:
  support:
    instruction: Write a short, kind reply to this customer.
    script: We are sorry about that, and will put it right today.

nodes:
  - id: begin
    kind: begin
    input_schema:
      type: object
      properties:
        message: {type: string, default: My order arrived broken.}
      required: [message]

  - id: draft
    kind: agent
    agent_id: support
    input_template: "{{ initial_input.message }}"

  - id: review
    kind: tool_call
    tool_id: system__ask_user
    arguments:
      prompt: "Send this reply? {{ nodes.draft.text }}"
      response_schema:
        type: object
        properties:
          approve: {type: boolean}
          note: {type: string}
        required: [approve]

  - id: sent
    kind: end
    output_template: "Sent: {{ nodes.draft.text }}"

  - id: held
    kind: end
    output_template: Nothing was sent.

edges:
  - {from_node: begin, to_node: draft}
  - {from_node: draft, to_node: review}
  - kind: conditional
    from_node: review
    router:
      kind: json_path
      branches:
        - conditions:
            - {path: response.approve, op: eq, value: true}
          to_node: sent
      default_to: held
