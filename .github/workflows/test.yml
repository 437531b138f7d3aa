name: Test

on:
  push:
    branches: [main]
  pull_request:
  # A new Go release or advisory can fail a commit that passed.
  schedule:
    - cron: "23 5 * * *"
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        go: [oldstable, stable]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: ${{ matrix.go }}
      - name: Install what the tests run
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends qemu-user-static tini dumb-init
      # Some tests change user, and Ubuntu denies user namespaces to all but root.
      - name: Test
        run: |
          sudo git config --system --add safe.directory "$GITHUB_WORKSPACE"
          sudo env "PATH=$PATH" CI=true GOTOOLCHAIN=local make test test-race test-builds

  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make lint

  govulncheck:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The Go that builds the release files, since its library is linked into them.
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make vuln
