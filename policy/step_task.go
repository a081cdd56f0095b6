package policy

import "slices"

// Task is the file of the roadmap task that the node, or the one it is an attempt at, has yet to land. Else it is "".
func (n *Node) Task() string {
	if n.Spec == nil || n.Landings > 0 {
		return ""
	}
	return n.Spec.Task
}

// yield leaves out a node whose task could not be claimed, in place of starting its run.
func (s *step) yield() error {
	n := s.RunOf(s.event.Run)
	if n == nil || !n.Run.Started.IsZero() || n.Task() == "" {
		return ErrStale
	}
	s.event.Node = n.Spec.ID
	s.leaveOut(s.node(n.Spec.ID))
	return nil
}

// leaveOut drops a task's node and all that need it. A case with no task left has done nothing.
func (s *step) leaveOut(first *Node) {
	blocks := map[string][]*Node{}
	for _, n := range s.Nodes {
		if n.Planned() {
			for _, need := range n.Spec.Needs {
				blocks[need] = append(blocks[need], n)
			}
		}
	}
	var dropped []string
	for queue := []*Node{first}; len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; n.State != NodeDropped && n.State != NodeDone {
			s.leave(n)
			dropped, queue = append(dropped, n.ID), append(queue, blocks[n.ID]...)
		}
	}
	if len(dropped) > 1 {
		s.note(first, "These need node %s, and are left out with it: %s.", first.ID, List(dropped[1:], 20))
	}
	if !slices.ContainsFunc(s.Nodes, func(n *Node) bool { return n.Planned() && n.State != NodeDropped }) {
		s.end(Cancelled, "Every task was taken by someone else or skipped, so the session changed nothing.")
	}
}

// tasksLeftOut lists the files of the tasks that were planned and then dropped.
func (c Case) tasksLeftOut() (files []string) {
	for _, n := range c.Nodes {
		if n.Planned() && n.State == NodeDropped && n.Task() != "" {
			files = append(files, n.Task())
		}
	}
	return files
}
