# No pull request starts this, since it would run a stranger's code on your machine.
name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly

jobs:
  gpu:
    # Otherwise a fork with no such runner would queue a job every night.
    if: github.event_name == 'workflow_dispatch' || vars.PINNCHECK_NIGHTLY == 'true'
    runs-on: [self-hosted, linux, cuda]
    timeout-minutes: 720
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          clean: false
      - name: Clean all but the environment
        # It takes gigabytes, and ./run updates it when the dependencies change.
        run: git clean -ffdx --exclude=/.venv
      - name: Keep the store between nights
        # Outside the workspace, which is cleaned each night.
        env:
          STORE: ${{ vars.PINNCHECK_CACHE }}
        run: echo "PINNCHECK_CACHE=${STORE:-$HOME/.cache/pinncheck-nightly}" >> "$GITHUB_ENV"
      - name: Train and judge at full size
        # An hour short of the job's limit, so that the report is still written.
        run: ./run pytest -m gpu -n 4 --require-gpu --time-limit 39600 --junitxml=junit.xml
      - name: Write the report
        if: ${{ !cancelled() }}
        run: ./run pinncheck report --html report.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: nightly
          path: |
            report.html
            junit.xml
