# Model-written and model-labelled. The hidden split is declared, and this example has no rows for it.
field: input
development:
  id: requests-development
  file: datasets/requests-development.jsonl
  digest: sha256:64049d3bb73f092b34d4f8d4eb645a3194de27bedfe9ed8da9ffea35a847c55f
calibration:
  id: requests-calibration
  file: datasets/requests-calibration.jsonl
  digest: sha256:19a31507f455dc9ad37eb9568079e42a48b7a2dc29ae0c00f8348386d3ac8bd2
confirmatory_hidden:
  id: requests-hidden
