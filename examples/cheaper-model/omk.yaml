# Is the 4-bit copy of a model no worse than the 8-bit one at picking out an order number?
# Showing "no worse" takes many samples, so generate.py writes 128 simple ones from templates.
# recording.jsonl holds the replies of SmolLM2-135M-Instruct (Q8_0 and Q4_0), served by llama.cpp build 9222.
dataset: samples.jsonl

providers:
  second: {base_url: "http://127.0.0.1:8081/v1", api_key_env: LLAMA_API_KEY}

prompt:
  - {role: system, content: Reply with the order number alone.}
  - {role: user, content: "My rug is late, order 58."}
  - {role: assistant, content: "58"}
  - {role: user, content: "{{ input }}"}

targets:
  current: {model: llamacpp/smol, params: {temperature: 0, max_tokens: 8}}
  cheaper: {model: second/smol-q4, params: {temperature: 0, max_tokens: 8}}

assertions:
  - {type: equals, value: "{{ expected }}"}

decision:
  non_inferiority: 5% # points of accuracy

run: {concurrency: 2}
