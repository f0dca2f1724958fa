# Are the new support replies more helpful than the old ones? No rule can say, so a judge scores them.
dataset: replies.csv

# Both sets of replies are scripted, and are read from the dataset.
targets:
  old: {column: old_reply}
  new: {column: new_reply}

# judge.py is a scripted stand-in for a model, so this runs with no key.
providers:
  scripted: {python: "judge.py:complete"}
judges: [scripted/judge]     # to go live, name a real model here, such as openai/gpt-4.1-mini

rubric:                      # each dimension is scored from 1 to 5
  helpful: Tells the customer what to do next, or what will happen and when.

assertions:                  # the judge passes or fails these
  - {name: no_blame, type: meets_criterion, criterion: It does not blame the customer.}

cache: 7d
