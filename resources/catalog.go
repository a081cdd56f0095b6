package resources

import (
	"cmp"
	"context"
	"strings"

	"keel/engine/catalog"
	"keel/policy"
)

// shelfLine is what a list shows of an item. Its URI gives the rest.
type shelfLine struct {
	Name  string `json:"name"`
	URI   string `json:"uri"`
	About string `json:"about,omitempty"`
}

func agentLine(a policy.Agent) string {
	return strings.Join(strings.Fields(a.Role+" "+string(a.Provider)+" "+a.Model), ", ")
}

func guidanceLine(g policy.Guidance) string {
	if g.Global {
		g.Kind = "global " + g.Kind
	}
	return g.Kind + ": " + cmp.Or(g.Description, g.Text, g.Source)
}

func projectLine(p policy.Project) string   { return p.Path }
func workflowLine(w policy.Workflow) string { return w.Description }

func readShelf[T policy.Item](about func(T) string) func(context.Context, request) (Page, error) {
	return func(ctx context.Context, r request) (Page, error) {
		items, err := catalog.List[T](ctx, r.Store.Reader)
		if err != nil {
			return Page{}, err
		}
		lines := make([]shelfLine, len(items))
		for i, item := range items {
			lines[i] = shelfLine{item.Ref().Name, item.Ref().URI(), policy.Headline(about(item), 200)}
		}
		return listed(r.Query, lines)
	}
}

func readItem[T policy.Item](variable string) func(context.Context, request) (Page, error) {
	return func(ctx context.Context, r request) (Page, error) {
		item, err := catalog.Get[T](ctx, r.Store.Reader, r.variables[variable])
		if err != nil {
			return Page{}, err
		}
		return r.document(item)
	}
}
