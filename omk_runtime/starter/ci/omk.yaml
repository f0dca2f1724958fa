# Does this branch send support tickets to the right team as well as main does?
dataset: tickets.csv

# model.py is a scripted stand-in for a model, so this runs with no key. To go live, name a real model in
# both targets, such as openai/gpt-4.1-mini.
providers:
  scripted: {python: "model.py:complete", version: "1"}

targets:
  main: {model: scripted/router, system_file: prompt.md, ref: origin/main}   # prompt.md as it is on main
  pr: {model: scripted/router, system_file: prompt.md}                       # prompt.md as it is here

assertions:
  - {name: correct, type: choice, value: "{{ expected }}"}

cache: 7d
budget: {calls: 100}
