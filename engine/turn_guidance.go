package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"keel/config/spelling"
	"keel/engine/extend/knowledge"
	"keel/policy"
	"keel/store"
	"keel/turn/prompt"
)

const searchTime = 20 * time.Second

// Library is the guidance that reaches an agent's turns in a session, as the catalog holds it now.
type Library struct {
	engine  *Engine
	session policy.Session
	items   []store.Outline
	// asIs takes the copies of git bases as they are. Only a real turn can wait for a fetch, and warn of its failure.
	asIs bool
}

// Library returns the guidance of an agent in a session.
func (e *Engine) Library(ctx context.Context, s policy.Session, agent policy.Agent) (Library, error) {
	items, err := e.Store.Outlines(ctx)
	var projects []policy.Project
	if err == nil && slices.ContainsFunc(items, func(o store.Outline) bool { return o.Kind == policy.Knowledge }) {
		projects, err = store.Items[policy.Project](ctx, e.whole.Store.Reader) // What another project declares is its alone, seen or not.
	}
	items = slices.DeleteFunc(items, func(o store.Outline) bool { return !o.Reaches(s, agent, projects) })
	return Library{engine: e, session: s, items: items}, err
}

// Library returns the turn's guidance.
func (t Turn) Library(ctx context.Context) (Library, error) {
	return t.Engine().Library(ctx, t.Session, t.Session.Member(t.Node.Run.Agent).Agent)
}

// listsSkills reports whether the skills are too long to be sent whole.
func (l Library) listsSkills() bool {
	size := 0
	for _, o := range l.items {
		if o.Kind == policy.Skill {
			size += o.TextBytes + len(o.Name) + len(o.Description)
		}
	}
	return size > prompt.SkillBytes
}

// OnDemand reports whether there is more to read than the prompt holds.
func (l Library) OnDemand() bool {
	return l.listsSkills() || slices.ContainsFunc(l.items, func(o store.Outline) bool { return o.Kind == policy.Knowledge || o.Bundle != "" })
}

// Guide returns the prompt's part of the library. A base that cannot be read stops no turn: it gives a warning.
func (l Library) Guide(ctx context.Context) (guide prompt.Guide, warnings []string, err error) {
	listed := l.listsSkills()
	for _, o := range l.items {
		if o.Kind == policy.Knowledge {
			base, trouble := l.outline(ctx, o.Guidance)
			if guide.Bases = append(guide.Bases, base); trouble != nil {
				warnings = append(warnings, fmt.Sprintf("The knowledge base %s is missing or out of date: %v", o.Name, trouble))
			}
			continue
		}
		item, shelf := prompt.Guidance{Guidance: o.Guidance}, &guide.Whole
		if listed && o.Kind == policy.Skill {
			shelf = &guide.Listed
		}
		if item.Folder, err = l.folder(ctx, o); err == nil && (shelf == &guide.Whole || o.Description == "") {
			item.Guidance, err = o.Whole()
		}
		if err != nil {
			return guide, nil, err
		}
		*shelf = append(*shelf, item)
	}
	return guide, warnings, nil
}

// folder is where a skill's files lie, if it has any.
func (l Library) folder(ctx context.Context, o store.Outline) (string, error) {
	if o.Kind != policy.Skill || o.Bundle == "" {
		return "", nil
	}
	return l.engine.unpack(ctx, o.Bundle)
}

func (l Library) outline(ctx context.Context, g policy.Guidance) (outline prompt.Base, trouble error) {
	outline = prompt.Base{Name: g.Name, Description: g.Description}
	if g.InGit() && !l.asIs {
		trouble = l.engine.mirror(ctx, g, l.session.Env, mirrorAge)
	}
	base, documents, err := l.documents(ctx, g)
	if outline.Missing = err != nil; err != nil {
		return outline, errors.Join(err, trouble)
	}
	outline.Folder, outline.Documents, outline.Map = base.Dir, len(documents), knowledge.Map(documents)
	if index := knowledge.Index(documents); index != "" {
		outline.Index, err = base.Read(index)
	}
	return outline, errors.Join(err, trouble)
}

func (l Library) documents(ctx context.Context, g policy.Guidance) (base knowledge.Base, documents []string, err error) {
	if g.Kind != policy.Knowledge && g.Bundle == "" {
		return base, nil, nil
	} else if base, err = l.engine.filesOf(ctx, g, l.session.Project, l.session.Confinement); err == nil {
		documents, err = base.Documents()
	}
	return base, documents, err
}

func (l Library) find(name string) (store.Outline, error) {
	var names []string
	for _, o := range l.items {
		if names = append(names, o.Name); o.Name == policy.Name(name) {
			return o, nil
		}
	}
	return store.Outline{}, fmt.Errorf("you have no skill or knowledge base %q: %s", name, spelling.Hint(name, names))
}

// Read returns a skill's text, a document, or what a folder holds. For a skill with files, it also says where they lie.
func (l Library) Read(ctx context.Context, name, file string) (text, folder string, err error) {
	o, err := l.find(name)
	if err == nil {
		folder, err = l.folder(ctx, o)
	}
	if err != nil {
		return "", "", err
	}
	if file = path.Clean(file); o.Kind != policy.Knowledge && (file == "." || file == "SKILL.md") {
		g, err := o.Whole()
		return g.Text, folder, err
	}
	base, documents, err := l.documents(ctx, o.Guidance)
	if err != nil {
		return "", "", fmt.Errorf("%s cannot be read: %w", o.Name, err)
	}
	var listing strings.Builder
	for _, entry := range knowledge.List(documents, strings.TrimPrefix(strings.TrimSuffix(file, "/")+"/", "./")) {
		listing.WriteString(entry.String())
	}
	if listing.Len() > 0 || file == "." {
		return listing.String(), folder, nil
	}
	if err = fs.ErrNotExist; base.Dir != "" {
		text, err = base.Read(file)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s has no document %q: leave out path to list them, or call search_guidance", o.Name, file)
	}
	return policy.Visible(text), folder, err
}

// Search ranks the skills and the documents, or those of one name.
func (l Library) Search(ctx context.Context, name, query string, limit int) (hits []knowledge.Hit, total int, unread []string, err error) {
	items := l.items
	if name != "" {
		o, err := l.find(name)
		if items = []store.Outline{o}; err != nil {
			return nil, 0, nil, err
		}
	}
	var all []knowledge.Document
	for _, o := range items {
		if o.Kind == policy.Skill {
			all = append(all, knowledge.Document{Name: o.Name, Read: func() (string, error) {
				g, err := o.Whole()
				return g.Description + " " + g.Text, err
			}})
		}
		base, documents, err := l.documents(ctx, o.Guidance)
		if err != nil {
			unread = append(unread, o.Name)
		}
		for _, document := range documents {
			all = append(all, knowledge.Document{Name: o.Name, Path: document, Read: func() (string, error) { return base.Read(document) }})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	if hits, total, err = knowledge.Search(ctx, all, query, limit); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%d documents could not be searched in %s: pass name, to search one base", len(all), searchTime)
	}
	return hits, total, unread, err
}

// guide returns a turn's guidance, and puts in the thread what is wrong with it.
func (e *Engine) guide(ctx context.Context, s policy.Session, node *policy.Node, agent policy.Agent) (guide prompt.Guide, err error) {
	library, err := e.Library(ctx, s, agent)
	if err != nil {
		return guide, err
	}
	guide, warnings, err := library.Guide(ctx)
	if err == nil && len(warnings) > 0 {
		_, err = e.apply(ctx, s.ID, policy.Event{Kind: policy.Noted, Node: node.ID, Text: policy.Clip(strings.Join(warnings, "\n"), activityBytes)})
	}
	return guide, err
}
