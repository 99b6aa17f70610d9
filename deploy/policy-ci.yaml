# For a repository that holds a deployment. Copy it to .github/workflows/, and set two variables there:
# TOOLGATE_GIT, the URL that you get toolgate from, and TOOLGATE_REV, the commit that your gateways run.
name: policy
on:
  pull_request:
  push:
    branches: [main]
  # An upstream can drift without any commit.
  schedule:
    - cron: "17 5 * * *"
permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/toolgate
          key: toolgate-${{ runner.os }}-${{ vars.TOOLGATE_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$URL" --rev "$REV" toolgate
        env:
          URL: ${{ vars.TOOLGATE_GIT }}
          REV: ${{ vars.TOOLGATE_REV }}
      - run: toolgate check --strict
      - run: toolgate policy test --strict
      - if: hashFiles('evals/*') != ''
        run: toolgate eval
      # It starts the upstreams, so give it their credentials in `env`. A pull request can change what is started:
      # use ones that can only list tools.
      - run: toolgate lock --check
