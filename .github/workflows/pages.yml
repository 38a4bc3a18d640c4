name: Leaderboard site

on:
  push:
    branches: [main]
    paths: [leaderboards/**, bench/**]
  workflow_dispatch:

permissions:
  contents: read
  pages: write
  id-token: write

concurrency: pages

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # the default torch takes 7 GB of the runner's disk

jobs:
  publish:
    runs-on: ubuntu-latest
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - uses: actions/cache@v4
        with:
          path: data
          key: data-${{ hashFiles('leaderboards/*/board.json') }}
      - run: make install
      - run: .venv/bin/python -m bench verify download=true 'skip=[atypia14]' site=site
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site
      - id: deploy
        uses: actions/deploy-pages@v4
