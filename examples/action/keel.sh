#!/usr/bin/env bash
# The step of action.yml. It exits as keel does.
set -euo pipefail
exec 2>&1 # The runner keeps the order of lines only within one stream.

refuse() {
	echo "::error title=keel::$1"
	echo result=error >>"$GITHUB_OUTPUT"
	exit 1
}

command -v jq >/dev/null || refuse "jq is not on PATH. Install it in an earlier step."
out=$(mktemp -d "$RUNNER_TEMP/keel.XXXXXX")
export KEEL_HOME=${KEEL_HOME:-$RUNNER_TEMP/keel-home}

args=(--ephemeral --json --junit "$out/junit.xml" --sarif "$out/keel.sarif" --summary "$out/summary.md" --annotations "$out/annotations")
while IFS= read -r line; do
	line=${line%$'\r'}
	[[ -z $line ]] || args+=("$line")
done <<<"$INPUT_ARGS"

case $INPUT_COMMAND in
verdict)
	git rev-parse --quiet --verify --end-of-options "$INPUT_BASE^{commit}" >/dev/null ||
		refuse "The base is not in this checkout. Give actions/checkout fetch-depth: 0, and outside a pull request set the input base."
	args+=("--base=$INPUT_BASE")
	;;
run) args+=("--budget=$INPUT_BUDGET" -- "$INPUT_GOAL") ;;
*) refuse "The input command must be verdict or run." ;;
esac

if ! command -v keel >/dev/null; then
	source=$GITHUB_ACTION_PATH/../..
	[[ -d $source/cmd/keel ]] || refuse "keel is not on PATH. Install it in an earlier step, or use this action from keel's own repository, which builds it."
	# The job's own settings for Go are for its project.
	GOTOOLCHAIN=auto CGO_ENABLED=1 GOFLAGS='' GOWORK=off GOOS='' GOARCH='' go -C "$source" build -buildvcs=false -o "$out/bin/keel" ./cmd/keel ||
		refuse "keel could not be built. It needs Go and a C compiler: see the log above."
	PATH=$out/bin:$PATH
fi

# What follows holds the words of tests and agents, which must not be taken for commands to the runner.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$resume"
status=0
keel "$INPUT_COMMAND" "${args[@]}" >"$out/result.json" </dev/null || status=$?
[[ ! -f $out/summary.md ]] || tee -a "$GITHUB_STEP_SUMMARY" <"$out/summary.md"
echo "::$resume::"
[[ -f $out/annotations ]] || refuse "keel did not start: see the log above, and the input args."
cat "$out/annotations"

{
	jq -rs '.[0] | "result=\(.verdict // .state // "error")", (select(.state == "done") | "branch=\(.branch // "")")' "$out/result.json"
	echo "json=$out/result.json"
	echo "junit=$out/junit.xml"
	echo "sarif=$out/keel.sarif"
} >>"$GITHUB_OUTPUT"
exit "$status"
