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

func (s *Server) addResources(server *mcp.Server) {
	for _, r := range resources.All() {
		if !strings.Contains(r.URI, "{") {
			server.AddResource(&mcp.Resource{URI: r.URI, Name: r.Name, Description: r.Description, MIMEType: r.MIME}, s.readResource)
		}
		server.AddResourceTemplate(&mcp.ResourceTemplate{URITemplate: r.Template(), Name: r.Name, Description: r.Description, MIMEType: r.MIME}, s.readResource)
	}
}

// readResource gives an application, which is not counting tokens, pages of the largest size.
func (s *Server) readResource(ctx context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	uri := request.Params.URI
	page, err := resources.Read(ctx, s.Engine, uri, resources.Query{MaxBytes: resources.MaxBytes})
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

func (s *Server) complete(ctx context.Context, request *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
	const most = 100 // The protocol's limit.
	var session string
	if request.Params.Context != nil {
		session = request.Params.Context.Arguments["session"]
	}
	values, err := resources.Complete(ctx, s.Engine, request.Params.Argument.Name, request.Params.Argument.Value, session)
	return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{
		Values: append([]string{}, values[:min(len(values), most)]...), Total: len(values), HasMore: len(values) > most,
	}}, err
}
