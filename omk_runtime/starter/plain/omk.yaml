# Does asking for a bare answer make the replies short, without making them wrong?
dataset: samples.jsonl

# The first target is the control. These two read scripted answers from the dataset, so they need no key.
targets:
  before: {column: answer_before}
  after: {column: answer_after}

# To go live, replace the block above with this one, and set OPENAI_API_KEY.
# anthropic/MODEL, openrouter/MODEL, ollama/MODEL and others work the same way.
#
# targets:
#   before: {model: openai/gpt-4.1-mini, system: "You are a helpful assistant."}
#   after: {model: openai/gpt-4.1-mini, system: "Give the answer alone, in three words at most."}

# Each assertion is a metric: the share of samples that pass it.
assertions:
  - {name: correct, type: contains, value: "{{ expected }}"}
  - {name: short, type: word_count_max, value: 5}

decision:
  primary: short              # must be shown to rise
  guardrails:
    correct: {margin: 10%}    # must be shown to fall by less. A tighter margin takes more samples: see `omk plan`

cache: 7d                     # an answer that is this recent is not paid for again
budget: {calls: 100}
