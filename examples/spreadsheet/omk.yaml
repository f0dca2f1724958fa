# Would a model that reads the policy answer better than the shop's canned replies?
# questions.csv is laid out as Excel saves "CSV UTF-8" in much of Europe: a byte-order mark, semicolons and CRLF.
# It also has a title and empty rows. The canned replies are scripted.
# The cap of 24 tokens cuts off most of the model's replies, and omk counts that against it.
# recording.jsonl holds the replies of SmolLM2-135M-Instruct (Q8_0), served by llama.cpp build 9222.
dataset: questions.csv
columns: {id: No., input: Customer question, expected: Must mention}

targets:
  canned: {column: Canned reply}
  model:
    model: llamacpp/smol
    prompt: "{{ policy }}\n\n{{ input }}"
    params: {temperature: 0, max_tokens: 24}

assertions:
  - {type: contains, value: "{{ expected }}"}

run: {concurrency: 2}
