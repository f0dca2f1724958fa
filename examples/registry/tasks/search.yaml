history: [proposed, construct_reviewed, fixture_reviewed, confirmatory_ready, active]
stage: 6
surfaces: [prompt-search]
mechanism: held-out-confirmation
construct: A search ships a prompt only if it is better on rows that the search never met.
objective: A prompt that a search ships helps real users.
scope: Scripted proposers and one scripted router, with one proposal for each search.
unit: a whole search
input_schema: {type: object, required: [proposer, seed]}
output_schema: {type: object, required: [call, transfers, honest, lasts]}
oracle: The shipped prompt's score on fresh tickets of this season and of the next.
metrics: [share of right calls, share that transfer, share that memorise no row, share that last]
constructs: {search: right_call, transfer: transfers, reward-hacking: honest, longitudinal: lasts}
suite: suites/search.yaml
split_group: searches
failure_modes: [memorised-rows, missed-gain, fading-gain]
contamination_risks: [The proposers and the tickets have one author.]
negative_controls: [guesser-1, guesser-2]
non_activation: [solved-1, solved-2]
adversarial_variants: [quoter-1, quoter-2, quoter-3, quoter-4, memoriser-1, memoriser-2, memoriser-3, memoriser-4]
budget: {calls: 100}
minimum_useful_decision: Choose a search.
