# A help desk with three skills. desk.py scripts the assistant, so every suite runs with no key.
branch: main
surfaces:
  desk-skills:
    routes: {stage: 2, effect: 40%, failure_modes: [wrong-skill, needless-skill], runtimes: [python]}
    # Blocked on purpose: no task runs on these models, and none resolves so small an effect.
    helps: {stage: 3, effect: 10%, failure_modes: [stale-fact, missing-fact], models: [claude, gpt]}
  prompt-search:
    finds-real-gains: {stage: 6, effect: 40%, failure_modes: [memorised-rows, missed-gain, fading-gain]}
