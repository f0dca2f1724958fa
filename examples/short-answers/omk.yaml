# Does a prompt that asks for brevity give short answers that are still right?
# recording.jsonl holds the replies of SmolLM2-135M-Instruct (Q8_0), served by llama.cpp build 9222.
dataset: samples.jsonl

providers:
  local: {protocol: openai, base_url: "http://127.0.0.1:8080/v1", api_key_env: LLAMA_API_KEY}

targets:
  helpful: {model: local/smol, system_file: prompts/helpful.md, params: {temperature: 0, max_tokens: 96}}
  brief: {model: local/smol, system_file: prompts/brief.md, params: {temperature: 0, max_tokens: 96}}

assertions:
  - {name: correct, type: contains, value: "{{ expected }}"}
  - {name: short, type: word_count_max, value: 15}

decision:
  primary: short
  guardrails:
    correct: {margin: 10%}

run: {concurrency: 2}
