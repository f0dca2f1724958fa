name: omk
on:
  pull_request:
  push: {branches: [main]}   # a run on main fills the cache that pull requests start from
permissions: {contents: read, pull-requests: write}
jobs:
  omk:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with: {python-version: "3.13"}
      - uses: OWNER/omk@COMMIT   # the owner of your copy of omk, and the commit to use
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
