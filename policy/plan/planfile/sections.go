package planfile

import (
	"slices"
	"strings"

	"keel/policy"
	"keel/policy/plan"
)

type section int

const (
	other section = iota
	objective
	requirements
	contracts
	rubrics
	details
	premortem
)

func sectionOf(heading string) section {
	heading, _, _ = strings.Cut(heading, "(")
	return map[string]section{
		"objective": objective, "objectives": objective, "goal": objective,
		"active requirements": requirements, "requirements": requirements,
		"contracts": contracts, "contract": contracts, "output contracts": contracts,
		"rubrics": rubrics, "rubric": rubrics, "task details": details,
		"pre mortem": premortem, "premortem": premortem,
	}[strings.TrimLeft(words(heading), "0123456789 ")]
}

const (
	dash          = `\s*[—–-]+\s*`
	contractShape = "- Task N — OUT: `file` — shape: what it holds — check: `command`"
	// noFile stands in a contract that names no file, since the line cannot go without one.
	noFile = "—"
)

var (
	taskItem     = anyCase(`^[*_]*task\s*#?(\d+)[*_]*\s*(?:[:—–(-]+[*_]*\s*(.*)|$)`)
	contractItem = anyCase(`^out\s*:\s*(` + span + `(?:\s*,\s*` + span + `)*)\.?(?:` + dash + `shape\s*:(.*?))??(?:` + dash + `check\s*:\s*(` + span + `)\.?)?$`)
	strayCheck   = anyCase(`[—–,;-]\s*check\s*:`)
	riskItem     = anyCase(`^[*_]*pre-?mortem[*_]*:[*_]*(.*)`)
	riskHalves   = anyCase(`^(.*?)\s*[—–-]*\s*countermeasure\s*:(.*)`)
	requirement  = anyCase(`^(?:[*_]*R\d+[*_]*\s*[:.—–-][*_]*|\[?(\d{4}-\d\d-\d\d)\]?\s*[:—–-]?)?(.*?)(?:\((?:source:[^()]*?)?(\d{4}-\d\d-\d\d) *\))?$`)
)

// readItems reads the lists around the table.
func (p *parser) readItems() {
	rows := map[string]*Row{}
	for i := range slices.Backward(p.Rows) {
		rows[p.Rows[i].Number] = &p.Rows[i]
	}
	// node is the task that the items below a "Task N" belong to, as long as the section lasts.
	var node *plan.Node
	for i, it := range p.items {
		if i > 0 && it.section != p.items[i-1].section {
			node = nil
		}
		text := strings.Join(it.lines, " ")
		task, risk := taskItem().FindStringSubmatch(text), riskItem().FindStringSubmatch(text)
		owner := func(what string) *plan.Node {
			switch r := rows[number(task[1])]; {
			case r == nil:
				p.faults.add(p.Name, it.line, "this %s is for task %s, which is not in the table", what, task[1])
			case !r.Removed:
				return &r.Node
			case what == "contract":
				p.faults.add(p.Name, it.line, "this contract is for task %s, which is removed: delete it", task[1])
			}
			return new(plan.Node)
		}
		switch {
		case task != nil && (it.section == contracts || it.section == other && strings.HasPrefix(strings.ToLower(task[2]), "out:")):
			p.readContract(it.line, owner("contract"), task[2])
		case it.section == contracts && begins(text, "task"):
			p.fail(it.line, "this contract cannot be read: write %s", contractShape)
		case task != nil && it.section == rubrics:
			node = owner("rubric")
		case task != nil && it.section == details:
			node = owner("list")
		case node != nil && it.section == rubrics:
			node.Rubric = append(node.Rubric, unescape(text))
		case node != nil && it.section == details:
			p.readDetail(it.line, node, text)
		case risk != nil:
			p.readRisk(risk[1])
		case it.section == premortem:
			p.readRisk(text)
		case it.section == requirements:
			m := requirement().FindStringSubmatch(text)
			if !strings.HasPrefix(text, "~~") && !strings.HasPrefix(strings.TrimSpace(m[2]), "~~") {
				p.Plan.Requirements = append(p.Plan.Requirements, plan.Requirement{Text: unescape(m[2]), Date: max(m[1], m[3])})
			}
		}
	}
}

func (p *parser) readRisk(text string) {
	risk := plan.Risk{Cause: unescape(text)}
	if halves := riskHalves().FindStringSubmatch(text); halves != nil {
		risk = plan.Risk{Cause: unescape(halves[1]), Countermeasure: unescape(halves[2])}
	}
	p.Plan.Risks = append(p.Plan.Risks, risk)
}

func contractOf(n *plan.Node) *plan.Contract {
	if n.Contract == nil {
		n.Contract = new(plan.Contract)
	}
	return n.Contract
}

// readContract adds one line to a task's contract. A task has a line for each file.
func (p *parser) readContract(line int, n *plan.Node, text string) {
	m := contractItem().FindStringSubmatch(text)
	if m == nil || strayCheck().MatchString(m[2]) {
		p.fail(line, "this contract cannot be read: write %s", contractShape)
		return
	}
	c := contractOf(n)
	c.Out = append(c.Out, slices.DeleteFunc(spans(m[1]), func(file string) bool { return file == noFile })...)
	if shape := unescape(m[2]); shape != "" && c.Shape != "" {
		c.Shape += "; " + shape
	} else {
		c.Shape += shape
	}
	for _, check := range spans(m[3]) {
		if c.Check != "" {
			check = "(" + c.Check + "\n) && (" + check + "\n)"
		}
		c.Check = check
	}
}

// readDetail reads what the table has no column for.
func (p *parser) readDetail(line int, n *plan.Node, text string) {
	key, value, _ := strings.Cut(text, ":")
	values := spans(value)
	if values == nil {
		values = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
	}
	one := strings.Join(values, " ")
	yes := func() bool {
		if !begins(one, "yes", "true", "no", "false") {
			p.fail(line, "%s is yes or no", key)
		}
		return begins(one, "yes", "true")
	}
	switch words(key) {
	case "id":
		n.ID = one
	case "details":
		n.Details = unescape(value)
	case "role":
		n.Role = one
	case "files":
		n.Files = append(n.Files, values...)
	case "read only":
		n.ReadOnly = yes()
	case "approval":
		n.Approval = yes()
	case "attempt":
		values = append(values, "", "")
		n.Attempts = append(n.Attempts, plan.Attempt{Agent: values[0], Model: values[1]})
	case "roadmap":
		n.Task = one
	case "out":
		contractOf(n).Out = append(contractOf(n).Out, values...)
	case "check":
		contractOf(n).Check = one
	default:
		p.fail(line, "a task has no detail called %q: use id, details, role, files, read-only, approval, attempt, out or check", policy.Headline(key, 40))
	}
}
