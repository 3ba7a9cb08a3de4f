name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: failures
          path: target/reloop

  # The oldest Rust that Cargo.toml claims, and a system with no libc captures.
  portable:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.89 --profile minimal --target x86_64-apple-darwin
      - run: cargo +1.89 check --workspace --all-targets --locked
      - run: cargo +1.89 check --workspace --locked --target x86_64-apple-darwin

  # More seeds than `check` has time for, split over four machines.
  sweep:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      RELOOP_SEEDS: 40000
      RELOOP_SHARD: ${{ matrix.shard }}/4
      RELOOP_NATIVE: 0
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --release --locked --test catalogue
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: failures-${{ matrix.shard }}
          path: target/reloop
