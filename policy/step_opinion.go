package policy

import (
	"fmt"
	"slices"
	"strings"
)

// A rubric passes when every criterion has this score, and has this many passes to get there.
const (
	passingScore = 8
	rubricPasses = 5
)

func (c Case) verdictKey(n *Node, duty Duty) string {
	return fmt.Sprintf("%s %.16s", duty, c.artifact(n))
}

// opine takes a second opinion. The verdict is keel's, computed from what the judge declared.
func (s *step) opine(n *Node, run Run, o *Outcome) {
	if n.Kind == Chat {
		s.Opinion, s.Summary, n.State = o, o.Summary, NodeDone
		return
	}
	objection := ""
	switch run.Duty {
	case Premortem:
		s.foresee(o.Risks)
		return
	case Review:
		if o.Verdict != Go || len(o.Findings) > 0 {
			objection = fmt.Sprintf("@%s's review is NO-GO. %s", run.Agent, strings.Join(append([]string{o.Summary}, o.Findings...), "\n- "))
		}
	case Checker:
		if v := o.Checks; !o.Keeps() {
			objection = fmt.Sprintf("The checker's verdict is DROP, with %d of 3 checks passed. %s\n- accurate: %s\n- current: %s\n- references: %s",
				v.Passed(), o.Summary, v.Accurate.Note, v.Current.Note, v.References.Note)
		}
	case Score:
		var stopped bool
		if objection, stopped = s.score(n, o.Scores); stopped {
			return
		}
	}
	if objection != "" {
		n.Rejected, n.Objection = append(slices.Clip(n.Rejected), s.verdictKey(n, run.Duty)), Clip(objection, 4000)
		s.repair(n, finding{Clip(objection, 12_000), []string{string(run.Duty)}, GaveUp})
		return
	}
	n.Seals = append(slices.DeleteFunc(n.Seals, func(seal Seal) bool { return seal.Duty == run.Duty }), Seal{Duty: run.Duty, By: run.Agent, Artifact: s.artifact(n)})
	s.note(n, "The %s by @%s passed, sealed with %.12s.", run.Duty, run.Agent, s.artifact(n))
	s.proceed(n)
}

// score adds a pass to the rubric's table, and stops the loop where another pass would be waste.
func (s *step) score(n *Node, marks []Mark) (objection string, stopped bool) {
	var row []int
	var low []string
	for i, mark := range marks {
		if row = append(row, mark.Score); mark.Score < passingScore {
			low = append(low, fmt.Sprintf("%s: %d of 10. %s", n.Spec.Rubric[i], mark.Score, mark.Note))
		}
	}
	n.Scores = append(n.Scores, row)
	s.note(n, "Rubric pass %d scored %v.", len(n.Scores), row)
	if len(low) == 0 {
		n.Scores = n.Scores[max(0, len(n.Scores)-rubricPasses):]
		return "", false
	}
	objection = fmt.Sprintf("These criteria score under %d:\n- %s", passingScore, strings.Join(low, "\n- "))
	weakest := func(row []int) int { return slices.Index(row, slices.Min(row)) }
	recent := n.Scores[max(0, len(n.Scores)-3):]
	stuck := len(recent) == 3 && !slices.ContainsFunc(recent, func(r []int) bool { return weakest(r) != weakest(row) || slices.Min(r) >= passingScore })
	fell := len(recent) > 1 && sum(row) < sum(recent[len(recent)-2]) && slices.Min(recent[len(recent)-2]) < passingScore
	if !stuck && !fell && len(n.Scores) < rubricPasses {
		n.Repairs-- // The rubric has its own ceiling.
		return objection, false
	}
	s.found(n, objection)
	s.tell(n, Input{Kind: InputRepair, Text: objection})
	n.Scores = nil
	switch {
	case stuck && !fell && s.Rules.Has(GatePlan) && s.Nodes[0].State == NodeDone:
		s.Draft = s.CurrentPlan()
		for _, other := range s.Nodes {
			if other.Spec != nil {
				s.stop(other)
			}
		}
		s.gate(fmt.Sprintf("Node %s's criterion %q was the weakest three times, so the criterion or the plan may be wrong.\n", n.ID, Headline(n.Spec.Rubric[weakest(row)], 200)))
	case fell:
		s.fail(n, GaveUp, "The rubric's score fell. "+objection)
	default:
		s.fail(n, GaveUp, "More passes of the rubric are not helping. "+objection)
	}
	return objection, true
}

func sum(row []int) (total int) {
	for _, score := range row {
		total += score
	}
	return total
}
