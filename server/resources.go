package server

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/resources"
	"keel/store"
)

func (v view) addResources(server *mcp.Server, offered []resources.Resource) {
	for _, r := range offered {
		if !strings.Contains(r.URI, "{") {
			server.AddResource(&mcp.Resource{URI: r.URI, Name: r.Name, Description: r.Description, MIMEType: r.MIME}, v.readResource)
		}
		server.AddResourceTemplate(&mcp.ResourceTemplate{URITemplate: r.Template(), Name: r.Name, Description: r.Description, MIMEType: r.MIME}, v.readResource)
	}
}

// readResource gives an application, which is not counting tokens, pages of the largest size.
func (v view) readResource(ctx context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	e, err := v(ctx)
	if err != nil {
		return nil, err
	}
	uri := request.Params.URI
	page, err := resources.Read(ctx, e, uri, resources.Query{MaxBytes: resources.MaxBytes})
	if errors.Is(err, store.ErrNotFound) {
		return nil, mcp.ResourceNotFoundError(uri)
	} else if err != nil {
		return nil, err
	}
	contents := []*mcp.ResourceContents{{URI: uri, MIMEType: page.MIME, Text: page.Text}}
	if page.Cursor != "" && !page.Whole {
		path, _, _ := strings.Cut(uri, "?")
		next := path + "?cursor=" + page.Cursor
		contents = append(contents, &mcp.ResourceContents{URI: next, MIMEType: resources.Text, Text: fmt.Sprintf("[The rest is at %s]", next)})
	}
	return &mcp.ReadResourceResult{Contents: contents}, nil
}

func (v view) complete(ctx context.Context, request *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
	const most = 100 // The protocol's limit.
	e, err := v(ctx)
	if err != nil {
		return nil, err
	}
	var session string
	if request.Params.Context != nil {
		session = request.Params.Context.Arguments["session"]
	}
	values, err := resources.Complete(ctx, e, request.Params.Argument.Name, request.Params.Argument.Value, session)
	return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{
		Values: append([]string{}, values[:min(len(values), most)]...), Total: len(values), HasMore: len(values) > most,
	}}, err
}
