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
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - name: Keep the API server that the tests install
        uses: actions/cache@v4
        with:
          path: ~/.cache/stillpoint
          key: stillpoint-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('package-lock.json', 'pnpm-lock.yaml') }}
      - name: Install what the lockfile names
        run: |
          if [ -f pnpm-lock.yaml ]; then
            npm install --global pnpm@10
            pnpm install --frozen-lockfile
          else
            npm ci
          fi
      - run: npm test
      - run: npx --no -- stillpoint build index.ts --out dist
