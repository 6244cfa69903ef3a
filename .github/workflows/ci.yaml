name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      # With it the tests get kube-controller-manager, and skip none.
      - uses: mamba-org/setup-micromamba@v2
      - name: Keep the API server that the tests install
        uses: actions/cache@v4
        with:
          path: ~/.cache/stillpoint
          key: stillpoint-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('shared/local/cluster/binaries.ts') }}
      - run: npm ci
      - run: npm run lint
      - run: npm run typecheck
      - run: npm test
