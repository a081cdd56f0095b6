package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"keel/config/progress"
	"keel/engine/code"
	"keel/engine/code/source"
	"keel/engine/workspace"
	"keel/policy"
	"keel/policy/gate"
)

// Verdict says whether a change may be merged.
type Verdict struct {
	Verdict     gate.Outcome  `json:"verdict" jsonschema:"enum=pass,enum=warn,enum=block"`
	Reasons     []gate.Reason `json:"reasons" jsonschema_description:"Worst first."`
	BlastRadius int           `json:"blast_radius" jsonschema_description:"Files that import the change, directly or not."`
	Preflight   Preflight     `json:"preflight"`
}

// Verdict judges a change under the keel.policy.json of the commit that it is to be merged into.
func (r *Runner) Verdict(ctx context.Context, q Query) (Verdict, error) {
	defer progress.Begin(ctx, "Judging the change").End()
	t, err := r.try(ctx, q)
	if errors.Is(err, workspace.ErrDoesNotApply) {
		verdict, reasons := gate.Default().Judge(gate.Facts{NotApplied: err.Error()})
		return Verdict{Verdict: verdict, Reasons: reasons, Preflight: Preflight{Status: ApplyFailed, Detail: err.Error()}}, nil
	} else if err != nil {
		return Verdict{}, err
	}
	defer t.close()
	rules, err := t.policy(ctx)
	if err != nil {
		return Verdict{}, err
	}
	facts, err := t.facts(ctx, rules)
	if err != nil {
		return Verdict{}, err
	}
	if r.Bearing != nil {
		var changed []string
		for _, f := range t.graph.Files {
			changed = append(changed, f.Path)
		}
		if facts.Constraints, facts.Decisions, err = r.Bearing(ctx, t.rulings, t.head.files, changed); err != nil {
			return Verdict{}, err
		}
	}
	verdict, reasons := rules.Judge(facts)
	return Verdict{verdict, reasons, facts.BlastRadius, t.preflight()}, nil
}

// ReadPolicy reads the keel.policy.json of a commit or a folder. Without one, the defaults hold.
func ReadPolicy(tree fs.FS) (gate.Policy, error) {
	data, err := fs.ReadFile(tree, gate.File)
	if errors.Is(err, fs.ErrNotExist) {
		return gate.Default(), nil
	} else if err != nil {
		return gate.Policy{}, err
	}
	return gate.Parse(data)
}

// ImportRules gives a policy's forbiddenImports as package code takes them.
func ImportRules(p gate.Policy) []code.ImportRule {
	var rules []code.ImportRule
	for _, rule := range p.ForbiddenImports {
		rules = append(rules, code.ImportRule{From: string(rule.From), To: string(rule.To), Reason: rule.Reason})
	}
	return rules
}

func (t *tryout) policy(ctx context.Context) (gate.Policy, error) {
	files := t.base.files
	if t.target != t.base.commit {
		var err error
		if files, err = readCommit(ctx, t.base.Repo, t.target.ID); err != nil {
			return gate.Policy{}, err
		}
	}
	t.rulings = files
	rules, err := ReadPolicy(files)
	if !slices.ContainsFunc(t.files, func(f workspace.Change) bool { return f.Path == gate.File }) {
		return rules, err
	}
	// A change may not bring a policy that cannot be read. One that mends such a policy is held to the defaults.
	if err != nil {
		rules = gate.Default()
	}
	_, err = ReadPolicy(t.head.files)
	return rules, err
}

func (t *tryout) facts(ctx context.Context, rules gate.Policy) (f gate.Facts, err error) {
	if err := t.run(ctx); err != nil {
		return f, err
	}
	if err := t.weighAll(ctx, t.outcomes); err != nil {
		return f, err
	}
	if err := t.confirmBaseFailures(ctx); err != nil {
		return f, err
	}
	f = gate.Facts{
		Changed: len(t.files), BlastRadius: len(t.graph.BlastRadius()), Uncovered: t.uncovered(),
		Protected: t.protected(rules), Forbidden: t.forbidden(rules), Unrunnable: t.unrunnable(), Dropped: t.dropped,
	}
	for _, o := range t.outcomes {
		for _, failure := range o.Report.Failures {
			o.Failures = append(o.Failures, policy.Failure{Test: policy.Headline(failure.Test, 200), AtBase: failure.AtBase})
		}
		f.Evidence = append(f.Evidence, o.Evidence)
	}
	if f.Weakened, err = t.weakened(ctx, t.checks, t.outcomes); err != nil || !rules.WarnOnForeignCode {
		return f, err
	}
	f.Foreign, err = t.foreign(ctx)
	return f, err
}

func (t *tryout) protected(rules gate.Policy) map[gate.ProtectedPath][]string {
	touched := map[gate.ProtectedPath][]string{}
	for _, rule := range rules.ProtectedPaths {
		for _, f := range t.graph.Files {
			if source.Match(string(rule.Glob), f.Path) {
				touched[rule] = append(touched[rule], f.Path)
			}
		}
	}
	return touched
}

func (t *tryout) forbidden(rules gate.Policy) map[gate.ForbiddenImport][]string {
	edges := map[gate.ForbiddenImport][]string{}
	if len(rules.ForbiddenImports) == 0 {
		return edges
	}
	edited := map[string]bool{}
	for _, f := range t.files {
		edited[f.Path] = true
	}
	// A new file or a new alias can add an edge to a file that was not edited.
	for _, v := range t.graph.After.Violations(ImportRules(rules), t.graph.After.Files()) {
		if edited[v.From] || !slices.Contains(t.graph.Before.Imports(v.From), v.To) {
			rule := gate.ForbiddenImport{From: gate.Glob(v.Rule.From), To: gate.Glob(v.Rule.To), Reason: v.Rule.Reason}
			edges[rule] = append(edges[rule], v.From+" imports "+v.To)
		}
	}
	return edges
}

// foreign lists the changed files of whose recent commits one other author made most.
func (t *tryout) foreign(ctx context.Context) ([]string, error) {
	repo := t.base.Repo
	own, err := repo.Git(ctx, "log", "--format=%aE", t.base.commit.ID+"..HEAD")
	if err != nil {
		return nil, err
	}
	configured, _ := repo.Git(ctx, "config", "user.email")
	selves := strings.Fields(strings.ToLower(string(own) + string(configured)))
	log, err := repo.Git(ctx, "log", "-z", "--max-count=5000", "--no-renames", "--name-only", "--format=%x01%aE%x01%aN", t.base.commit.ID)
	if err != nil || len(selves) == 0 {
		return nil, err
	}
	commits, names := map[string]map[string]int{}, map[string]string{}
	for _, f := range t.graph.Files {
		commits[f.Path] = map[string]int{}
	}
	author := ""
	for record := range strings.SplitSeq(string(log), "\x00") {
		if header, ok := strings.CutPrefix(record, "\x01"); ok {
			email, name, _ := strings.Cut(header, "\x01")
			author = strings.ToLower(email)
			names[author] = name
		} else if authors := commits[strings.TrimPrefix(record, "\n")]; authors != nil {
			authors[author]++
		}
	}
	var found []string
	for _, f := range t.graph.Files {
		total := 0
		for _, n := range commits[f.Path] {
			total += n
		}
		for email, n := range commits[f.Path] {
			if 2*n > total && !slices.Contains(selves, email) {
				found = append(found, fmt.Sprintf("%s (%s)", f.Path, policy.Headline(names[email], 60)))
			}
		}
	}
	return found, nil
}
