# Does matching the starts of words sort support tickets better than matching whole words?
# Both classifiers really run. An answer that names no label counts as wrong.
dataset: tickets.csv

targets:
  whole_words: {python: "app.py:whole_words"}
  word_starts: {python: "app.py:word_starts"}

metrics:                     # the first is the primary, and the recall of each class is watched
  f1: {type: macro_f1, value: "{{ expected }}"}
  safety_precision: {type: precision, label: safety, value: "{{ expected }}"}

cache: 7d                    # a model's answer that is this recent is not paid for again
