# Checked with actionlint, and not yet run. Expect to mend tests on Windows and macOS at first.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - run: git config --global core.autocrlf false # tests compare stored files byte for byte
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - if: runner.os == 'Linux' && matrix.python == '3.11'
        run: python start.py lint
      - name: Fail if the weights cannot be had, since the tests would only skip
        run: python start.py weights --all
      - run: python start.py test
        env:
          CI: "false" # the real datasets are not in the repository, so their tests must skip
      - if: runner.os != 'Windows'
        run: .venv/bin/python .ci/check_wheel.py
