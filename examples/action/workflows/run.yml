# Hands keel a goal, and pushes the branch only if keel proves it.
# Save it as .github/workflows/keel-run.yml, and the action's folder as .github/actions/keel.
# Set the repository's variable KEEL_GIT_URL to where keel can be cloned, and its secret ANTHROPIC_API_KEY.
name: keel run
on:
  workflow_dispatch:
    inputs:
      goal:
        description: What to do
        required: true
permissions:
  contents: write
jobs:
  run:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # The agent's shell could use them.
      - name: Install keel
        env:
          URL: ${{ vars.KEEL_GIT_URL }}
        run: |
          git clone --depth 1 "$URL" "$RUNNER_TEMP/keel"
          GOTOOLCHAIN=auto go -C "$RUNNER_TEMP/keel" build -o "$RUNNER_TEMP/bin/keel" ./cmd/keel
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      - run: npm install --global @anthropic-ai/claude-code@2.1.328
      # Install your project's dependencies here. Name the variables that its tests need in KEEL_PASS_ENV.
      - id: keel
        uses: ./.github/actions/keel
        with:
          command: run
          goal: ${{ inputs.goal }}
          budget: "5"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          KEEL_AUTH: api_key
      - name: Push the proven branch
        if: steps.keel.outputs.branch
        env:
          BRANCH: ${{ steps.keel.outputs.branch }}
          GH_TOKEN: ${{ github.token }}
        run: git -c credential.helper='!gh auth git-credential' push origin "$BRANCH"
