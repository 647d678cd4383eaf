name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    env:
      # aws-lc would otherwise need NASM on Windows.
      AWS_LC_SYS_PREBUILT_NASM: 1
    steps:
      # The tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: cargo test --workspace --locked --no-fail-fast
