# Does a worked example get a small model to call its tool, and to pass on what the tool said?
# No real tool runs: each sample's mock answers, and only if the call names that sample's city.
# The cap of 32 tokens fits a call or a short answer, and cuts off many of the first prompt's replies.
# recording.jsonl holds the replies of SmolLM2-135M-Instruct (Q8_0), served by llama.cpp build 9222.
dataset: samples.yaml

x-agent: &agent
  model: llamacpp/smol
  params: {temperature: 0, max_tokens: 32}
  max_turns: 3
  tools:
    - name: weather
      description: The weather in a city
      parameters: {type: object, properties: {city: {type: string}}, required: [city]}

targets:
  told:
    <<: *agent
    system: Call the weather tool, then answer in one sentence.
  shown:
    <<: *agent
    prompt:
      - {role: user, content: "What is the weather in Oslo?"}
      - {role: assistant, tool_calls: [{id: call_0, name: weather, arguments: {city: Oslo}}]}
      - {role: tool, tool_call_id: call_0, content: It is 3 degrees in Oslo.}
      - {role: assistant, content: Oslo has 3 degrees.}
      - {role: user, content: "{{ input }}"}

assertions:
  - {name: calls_tool, type: tools_called, values: [weather]}
  - {name: one_call, type: tools_count_max, value: 1}
  - {name: right_city, type: tool_input_contains, value: "weather:{{ city }}"}
  - {name: correct, type: regex, pattern: '\b{{ expected }}\b'}

run: {concurrency: 2}
