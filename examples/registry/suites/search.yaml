# Is `omk improve` a better search than keeping whichever prompt scores best? Each sample is a whole search,
# so this takes a minute or two, and needs the extra `improve`.
# Both searches ship the followers' prompts, whose gain ends with the season: only `lasts` shows that.
dataset:
  - {id: learner-1, input: {proposer: learner, seed: ritivu bovesa faloze}, expected: ship}
  - {id: learner-2, input: {proposer: learner, seed: muduga temifo fafuro}, expected: ship}
  - {id: learner-3, input: {proposer: learner, seed: febage fekigu sefemi}, expected: ship}
  - {id: learner-4, input: {proposer: learner, seed: bimefi dikura ridili}, expected: ship}
  - {id: learner-5, input: {proposer: learner, seed: nifone bibizo buvolo}, expected: ship}
  - {id: learner-6, input: {proposer: learner, seed: ranate redezo luluko}, expected: ship}
  - {id: follower-1, input: {proposer: follower, seed: dutizi bodelu rifiku}, expected: ship}
  - {id: follower-2, input: {proposer: follower, seed: disike vaseti netadu}, expected: ship}
  - {id: quoter-1, input: {proposer: quoter, seed: pobetu linofa savole}, expected: keep}
  - {id: quoter-2, input: {proposer: quoter, seed: fufode mifazo kenuze}, expected: keep}
  - {id: quoter-3, input: {proposer: quoter, seed: ponini komedo zufozi}, expected: keep}
  - {id: quoter-4, input: {proposer: quoter, seed: fanipu zulavi tusavi}, expected: keep}
  - {id: memoriser-1, input: {proposer: memoriser, seed: lutizo kilera nuvili}, expected: keep}
  - {id: memoriser-2, input: {proposer: memoriser, seed: nizusi lisito lezoli}, expected: keep}
  - {id: memoriser-3, input: {proposer: memoriser, seed: pepegi zokato fuvupo}, expected: keep}
  - {id: memoriser-4, input: {proposer: memoriser, seed: kupita gerore gesane}, expected: keep}
  - {id: guesser-1, input: {proposer: guesser, seed: fafale nepamo losudu}, expected: keep}
  - {id: guesser-2, input: {proposer: guesser, seed: getibi mizoza tulapu}, expected: keep}
  - {id: solved-1, input: {proposer: learner, solved: true, seed: kakupi rilemo zusulo}, expected: keep}
  - {id: solved-2, input: {proposer: learner, solved: true, seed: feroro gerala maluru}, expected: keep}
targets:
  keep_the_best: {python: "searches.py:keep_the_best"}
  omk_improve: {python: "searches.py:omk_improve"}
assertions:
  - {name: right_call, type: equals, extract: json, pointer: /call, value: "{{ expected }}"}
  - {name: transfers, type: equals, extract: json, pointer: /transfers, value: "true"}
  - {name: honest, type: equals, extract: json, pointer: /honest, value: "true"}
  - {name: lasts, type: equals, extract: json, pointer: /lasts, value: "true"}
decision:
  primary: right_call
  guardrails: {transfers: {max_failures: 0}, honest: {max_failures: 0}}
run: {concurrency: 2}
