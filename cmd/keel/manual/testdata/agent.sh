# The agent of every page. keeltest's Agent says what it is given.
pass='{"pass": true}' risk='{"cause": "Haste", "countermeasure": "Slow down"}'
if says 'keel has asked you to plan'; then
	declare '{"status": "done", "plan": {"objective": "Export", "requirements": [{"text": "It exports"}], "nodes": [{"id": "export", "title": "Export", "verify": ["test -s work"]}]}}'
elif says '# Pre-mortem'; then
	declare "{\"status\": \"done\", \"risks\": [$risk, $risk, $risk]}"
elif says '# Review node'; then
	declare '{"status": "done", "verdict": "GO"}'
elif says '# Score node'; then
	declare '{"status": "done", "scores": [{"score": 9}, {"score": 9}, {"score": 9}]}'
elif says '# Check node'; then
	declare "{\"status\": \"done\", \"verdict\": \"KEEP\", \"checks\": {\"accurate\": $pass, \"current\": $pass, \"references\": $pass}}"
else
	if [ -f src/App.jsx ]; then
		cp "$W/todo.jsx" src/App.jsx
	elif [ -f till.go ]; then
		sed 's/money.Cents/money.InCents/' till.go >new && mv new till.go
	elif says '# Your part: node 1'; then
		echo id,total >orders.csv
	elif says '# Your part: node 2'; then
		echo 'make load' >runbook.md
	else
		echo "$n" >>work
	fi
	finish
fi
