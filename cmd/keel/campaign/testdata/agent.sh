#!/bin/sh
# An agent that speaks claude's output format and costs one cent a turn. Its model's name is its script.
# It writes what it does in the journal, which no fault touches, as: WHAT SESSION-RUN DETAIL.
# The server's keel sees the other machines' processes, and would end this one by its run's mark, as no real server could.
# So only the first mark stays, by which its own machine's guardian knows it.
[ "$TZ" = server ] || [ "${KEEL_PROCESS_MARKS%% *}" = "$KEEL_PROCESS_MARKS" ] || KEEL_PROCESS_MARKS=${KEEL_PROCESS_MARKS%% *} exec "$0" "$@"
world=${0%/bin/*} model=other
while [ $# -gt 0 ]; do
	case $1 in
	--version) echo '9.0.0 (scripted)'; exit ;;
	auth) echo '{"loggedIn": true}'; exit ;;
	--model=*) model=${1#*=} ;;
	--append-system-prompt-file) system=$2 ;;
	esac
	shift
done
# One that is started ahead of its turn may get no message. If it gets one, a link names the run that it serves.
message=$(cat)
[ -n "$message" ] || exit
private=${system%/*} turn=${private##*/}
case $turn in *-spare-*) turn=$(find "${private%/*}" -maxdepth 1 -lname "$turn" -printf %f) ;; esac
[ -n "$turn" ] || exit
session=${turn%-*} run=${turn#*-} prompt=$(cat "$system")$message
note() { echo "$1 $turn $2" >>"$world/journal"; }

case $PWD:$prompt in
*.read/*'# Pre-mortem'*) part=premortem ;;
*.read/*'# Review node a'*) part=review-a ;;
*.read/*'# Review node b'*) part=review-b ;;
*.read/*) part=planner ;;
*'# Your part: node a'*) part=work-a ;;
*'# Your part: node b'*) part=work-b ;;
*) part=work; [ "$model" != other ] || exit 2 ;;
esac
exec 9>"$world/locks/$session-$part"
flock -n 9 || note overlap "$part"
note start "$TZ"
TURN=$turn sleep 3600 >/dev/null 2>&1 9>&- &
rest=$prompt
while [ "${rest#*'[word-'}" != "$rest" ]; do
	rest=${rest#*'[word-'}
	note heard "${rest%%']'*}"
done

echo '{"type":"system","subtype":"init","model":"'$model'","mcp_servers":[{"name":"keel","status":"connected"}]}'
echo '{"type":"stream_event","event":{"type":"message_start","message":{"usage":{"input_tokens":1000}}}}'
note spent

outcome='status: done\nsummary: Done'
case $part in
planner) read -r outcome <"$world/plan" ;;
premortem) outcome='{\"status\":\"done\",\"risks\":[{\"cause\":\"a\",\"countermeasure\":\"a\"},{\"cause\":\"b\",\"countermeasure\":\"b\"},{\"cause\":\"c\",\"countermeasure\":\"c\"}]}' ;;
review-*) outcome='status: done\nverdict: GO' ;;
*)
	state=right
	[ -s "$part" ] || case $model in
	repair) state=wrong ;;
	question) outcome='status: needs_user\nquestion: Which way?' ;;
	esac
	echo "$turn $state" >>"$part" || exit 1
	note edit "$part"
	;;
esac
sleep 0.$((run % 3 * 3 + 2))
[ ! -e "$world/hold" ] || flock -s "$world/hold" true
printf '{"type":"result","result":"~~~keel-outcome\\n%s\\n~~~"}\n' "$outcome"
