package process

import (
	"context"
	"encoding/json"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// bridgeName is the first argument of keel's own binary when an agent's CLI runs it as an MCP server.
const bridgeName = "tool-bridge"

// BridgeCommand returns a command that serves on stdio the one server of an mcpServers file. The program must call [Init].
func BridgeCommand(configFile string) (program string, args []string, err error) {
	program, err = os.Executable()
	return program, []string{bridgeName, configFile}, err
}

// Headers is a transport that adds itself to each request, and never uses a proxy.
type Headers struct {
	Values map[string]string
	http.Transport
}

// RoundTrip implements [http.RoundTripper].
func (h *Headers) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	for name, value := range h.Values {
		request.Header.Set(name, value)
	}
	return h.Transport.RoundTrip(request)
}

// bridge needs no time limit of its own: it ends with its turn.
func bridge(configFile string) error {
	var config struct {
		MCPServers struct {
			Keel struct {
				URL     string
				Headers map[string]string
			}
		}
	}
	text, err := os.ReadFile(configFile)
	if err != nil {
		return err
	} else if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	ctx, server := context.Background(), config.MCPServers.Keel
	far, err := (&mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: &http.Client{Transport: &Headers{Values: server.Headers}}}).Connect(ctx)
	if err != nil {
		return err
	}
	near, err := (&mcp.StdioTransport{}).Connect(ctx)
	if err != nil {
		return err
	}
	failed := make(chan error)
	pump := func(from, to mcp.Connection) {
		for {
			message, err := from.Read(ctx)
			if request, ok := message.(*jsonrpc.Request); ok && request.Method == "tools/call" {
				// To send a call is to wait for its answer, which must hold up no other.
				go func() {
					if err := to.Write(ctx, message); err != nil {
						failed <- err
					}
				}()
			} else if err == nil {
				err = to.Write(ctx, message)
			}
			if err != nil {
				failed <- err
			}
		}
	}
	go pump(near, far)
	go pump(far, near)
	return <-failed
}
