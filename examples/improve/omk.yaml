# Can a very small model write itself a better prompt for routing support tickets?
# recording.jsonl holds the replies of SmolLM2-135M-Instruct (Q8_0), served by llama.cpp build 9222.
dataset: tickets.csv

providers:
  local: {base_url: "http://127.0.0.1:18791/v1", api_key_env: LLAMA_API_KEY}

targets:
  current:
    model: local/smol
    system: "Name the team for the ticket: billing, delivery, account or returns."
    params: {temperature: 0, max_tokens: 10}

improve:
  proposer: {model: local/smol, params: {temperature: 0.7, seed: 1, max_tokens: 160}}
  proposals: 2

assertions:
  - {name: correct, type: choice, value: "{{ expected }}"}

run: {concurrency: 2}
