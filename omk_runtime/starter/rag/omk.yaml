# Does ranking by rare word stems find the right passage more often than counting shared words?
# The retrievers really run. They take only the question; `relevant` names the passage that they should find.
dataset: samples.jsonl

targets:
  words: {python: "app.py:shared_words", files: [handbook.txt]}
  stems: {python: "app.py:rare_stems", files: [handbook.txt]}

providers:
  scripted: {python: "judge.py:complete"}
judges: [scripted/overlap]

assertions:
  - {name: correct, type: contains, value: "{{ expected }}"}
  - {type: faithfulness, threshold: 4}       # is the answer backed by what was retrieved?
  - {type: context_recall, threshold: 4}     # is `expected` in what was retrieved?

metrics:
  found: {type: recall_at_k, k: 3, values: "{{ relevant }}"}
  mrr: {type: mrr, values: "{{ relevant }}"}
  ndcg: {type: ndcg, k: 3, values: "{{ relevant }}"}

cache: 7d                    # a model's answer that is this recent is not paid for again
