package keeltest

import (
	"fmt"
	"slices"
	"time"

	"keel/policy"
	"keel/policy/plan"
	"keel/resources"
	"keel/store"
	"keel/tools"
)

// Parts is a plan of independent nodes, n0 and so on, each of which has to make the file of its name.
func Parts(count int) *plan.Plan {
	p := &plan.Plan{Objective: "Make the parts"}
	for i := range count {
		file := []string{fmt.Sprint("n", i)}
		p.Nodes = append(p.Nodes, plan.Node{ID: file[0], Title: "Make " + file[0], Files: file, Verify: []string{"test -s " + file[0]}, Contract: &plan.Contract{Out: file}})
	}
	return p
}

// Drafted opens a session whose plan waits for approval.
func (c *Client) Drafted(p *plan.Plan, agent string) resources.Report {
	c.T.Helper()
	c.Do("put_workflow", `{"name": "parallel", "gates": ["plan"]}`)
	id := c.Open(tools.OpenIn{Workflow: "parallel", Hold: true, Command: agent})
	c.Do("revise_plan", tools.ReviseIn{OfSession: tools.OfSession{Session: id}, Plan: p})
	return c.Await(id, policy.Waiting)
}

// LargeSession has a tree of nodes that waits at its root, and a long thread.
func (w *World) LargeSession(c *Client, nodes, steps int) string {
	p := Parts(nodes)
	for i := range p.Nodes[1:] {
		p.Nodes[i+1].Needs = []string{p.Nodes[i/10].ID}
	}
	p.Nodes[0].Approval = true
	r := c.Drafted(p, "true")
	c.Answer(r, policy.Approve)
	w.AddSteps(r.Session, "n0", steps)
	return r.Session
}

// AddSteps lengthens a session's thread, as if an agent had used a tool that often.
// addSteps adds an agent's steps, numbered from 1, to a session's log.
func (w *World) AddSteps(session, node string, steps int) {
	events := make([]policy.Event, steps)
	for i := range events {
		events[i] = policy.Event{Kind: policy.Acted, At: time.Now(), Node: node, Agent: "coder", Activity: &policy.Activity{Tool: "Bash", Text: fmt.Sprintf("make step-%d.", i+1)}}
	}
	db, ctx := w.Store(), w.T.Context()
	for batch := range slices.Chunk(events, 1000) {
		err := db.Update(ctx, func(tx store.Tx) error {
			s, err := tx.Session(ctx, session)
			if err != nil {
				return err
			}
			return tx.Save(ctx, &s, batch)
		})
		if err != nil {
			w.T.Fatal(err)
		}
	}
}
