name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # the default torch takes 7 GB of the runner's disk

jobs:
  ci:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - name: Keep the datasets that verify fetches
        uses: actions/cache@v4
        with:
          path: data
          key: data-${{ hashFiles('leaderboards/*/board.json') }}
      - run: .ci/run
