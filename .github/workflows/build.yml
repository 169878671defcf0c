# Builds and tests each prebuild on its own platform, packs the three into the release, and runs that in Electron.
name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  prebuild:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: darwin-arm64, runner: macos-15 }
          # The oldest glibc that MLX runs on.
          - { target: linux-x64, runner: ubuntu-22.04 }
          - { target: linux-arm64, runner: ubuntu-22.04-arm }
    env:
      CCACHE_DIR: ${{ github.workspace }}/.cache/ccache
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The test of an install from git clones this.
          fetch-depth: 0
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: |
            .cache/ccache
            ~/.cache/huggingface/hub
          key: ${{ matrix.target }}-${{ github.sha }}
          restore-keys: ${{ matrix.target }}-

      - name: Install Ubuntu's packages
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y g++-12 ccache ffmpeg sox espeak-ng pocketsphinx-testdata
          echo CXX=g++-12 >> "$GITHUB_ENV"
      - name: Install Homebrew's packages
        if: runner.os == 'macOS'
        run: brew install ccache ffmpeg sox espeak-ng

      - run: npm ci --ignore-scripts
      - run: npm run lint
        if: matrix.target == 'linux-x64'
      - run: npm run prebuild -- "$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: prebuild-${{ matrix.target }}
          path: prebuilds/
          if-no-files-found: error
          retention-days: 7

      - run: npm test
        if: runner.os == 'Linux'
      # Homebrew has no pocketsphinx-testdata, and the tests that need it are skipped only outside CI.
      - run: env -u CI npm test
        if: runner.os == 'macOS'
      - run: npm run test:package

  pack:
    needs: prebuild
    runs-on: ubuntu-22.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          pattern: prebuild-*
          path: prebuilds
          merge-multiple: true
      - run: npm ci --ignore-scripts
      - name: Add what is the same on every platform
        run: |
          npx tsc
          node --input-type=module -e 'import { fetchSilero } from "./scripts/fetch-silero.mjs"; fetchSilero();'
      - run: ls prebuilds/{darwin-arm64,linux-x64,linux-arm64}/*.node
      # `prepare` would build this machine's addon again, in place of the one that was tested.
      - run: npm pack --ignore-scripts
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: mlx-inference-*.tgz
          if-no-files-found: error

  electron:
    name: Electron on ${{ matrix.runner }}
    needs: pack
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, ubuntu-22.04]
    defaults:
      run:
        shell: bash
        working-directory: examples/electron
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          name: release
      - run: npm install ../../mlx-inference-*.tgz
      - name: Package the example and run it on Linux
        if: runner.os == 'Linux'
        run: |
          npm run package
          xvfb-run --auto-servernum dist/linux-unpacked/local-answers --smoke
      - name: Package the example, with an ad-hoc signature, and run it on macOS
        if: runner.os == 'macOS'
        run: |
          npm run package -- --config.mac.identity=-
          dist/mac-arm64/local-answers.app/Contents/MacOS/local-answers --smoke
