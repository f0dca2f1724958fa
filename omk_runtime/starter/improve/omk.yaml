# Can a better system prompt send more support tickets to the right team?
dataset: tickets.csv

# model.py is a scripted stand-in for a model, so this runs with no key. To go live, name real models in
# `targets` and `improve`, such as openai/gpt-4.1-mini, and set OPENAI_API_KEY.
providers:
  scripted: {python: "model.py:complete", version: "1"}

# `omk improve` searches for a better system prompt for the first target.
targets:
  current: {model: scripted/router, system_file: prompt.md}

improve:
  proposer: scripted/writer   # reads the failures and writes each new prompt, so a strong model does best
  proposals: 6

assertions:
  - {name: correct, type: choice, value: "{{ expected }}"}

cache: 7d
run: {concurrency: 2}
