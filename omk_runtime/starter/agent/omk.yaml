# Does a worked example get the model to call its tool, and to pass on what the tool said?
# No real tool runs: each sample's mock answers, and only if the call names that sample's city.
dataset: samples.yaml

# model.py is a scripted stand-in for a model, so this runs with no key.
providers:
  scripted: {python: "model.py:complete"}

x-agent: &agent              # what both targets share
  model: scripted/forecaster # to go live, name a real model here, such as openai/gpt-4.1-mini
  system: Call the weather tool, then answer in one sentence.
  max_turns: 3
  tools:
    - name: weather
      description: The weather in a city
      parameters: {type: object, properties: {city: {type: string}}, required: [city]}

targets:
  plain: *agent
  with_example:
    <<: *agent
    prompt:
      - {role: user, content: "How warm is it in Oslo?"}
      - {role: assistant, tool_calls: [{id: call_0, name: weather, arguments: {city: Oslo}}]}
      - {role: tool, tool_call_id: call_0, content: It is 3 degrees in Oslo.}
      - {role: assistant, content: Oslo has 3 degrees.}
      - {role: user, content: "{{ input }}"}

assertions:
  - {name: correct, type: number, value: "{{ expected }}"}
  - {name: right_call, type: tool_calls, value: [{name: weather, arguments: {city: "{{ city }}"}}]}

cache: 7d
