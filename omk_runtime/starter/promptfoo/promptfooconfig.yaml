# A small promptfoo project, for `omk import promptfoo` to convert.
# The `echo` provider returns its prompt, and each prompt is a scripted answer from tests.csv. So it needs no key.
prompts:
  - {label: old, raw: "{{ old_answer }}"}
  - {label: new, raw: "{{ new_answer }}"}
providers: [echo]
defaultTest:
  assert:
    - {type: not-icontains, value: sorry, metric: no_apology}
    - {type: javascript, value: output.length < 40}
tests: file://tests.csv
