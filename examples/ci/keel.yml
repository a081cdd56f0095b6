# A GitHub Actions workflow that hands keel a goal, and pushes the branch only if keel proves it.
# Save it as .github/workflows/keel.yml. The runner needs keel, claude, gh, jq and your project's toolchain.
name: keel
on:
  workflow_dispatch:
    inputs:
      goal:
        description: What to do
        required: true
permissions:
  contents: write
jobs:
  job:
    runs-on: self-hosted
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false # The agent's shell could use them.
      - name: Do the job and prove it
        id: keel
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GOAL: ${{ inputs.goal }} # A variable, so that the goal is never read as shell.
          KEEL_AUTH: api_key
          KEEL_HOME: ${{ runner.temp }}/keel
        run: |
          status=0
          keel run --budget 5 --json -- "$GOAL" >"$RUNNER_TEMP/report.json" || status=$?
          session=$(jq -r .session "$RUNNER_TEMP/report.json")
          keel call read "{\"uri\": \"keel://sessions/$session/receipt\"}" | jq -r .text >>"$GITHUB_STEP_SUMMARY"
          jq -r '"branch=" + .branch' "$RUNNER_TEMP/report.json" >>"$GITHUB_OUTPUT"
          exit "$status"
      - name: Push the proven branch
        env:
          BRANCH: ${{ steps.keel.outputs.branch }}
          GH_TOKEN: ${{ github.token }}
        run: git -c credential.helper='!gh auth git-credential' push origin "$BRANCH"
