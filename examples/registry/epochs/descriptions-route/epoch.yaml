hypotheses: [Routing by description picks the right skill more often than routing by name.]
task: routing
claim: desk-skills/routes
practical_effect: 10%
