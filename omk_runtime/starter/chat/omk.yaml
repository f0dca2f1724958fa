# Does a booking assistant that reads the whole chat book more tables than one that reads two messages?
# Some rows script their `turns`. In the others a simulated guest, which is scripted too, plays the `persona`.
dataset: samples.jsonl

targets:
  forgetful: {python: "app.py:last_two_messages"}
  attentive: {python: "app.py:whole_chat"}

providers:
  scripted: {python: "guest.py:complete"}
user: {model: scripted/guest, persona: "{{ persona }}", max_turns: 5}

assertions:
  - {name: booked, type: contains, value: "{{ expected }}"}    # in the last reply
  - {name: brief, type: max_length, value: 80, turn: every}

decision: {primary: booked}

cache: 7d                    # a model's answer that is this recent is not paid for again
