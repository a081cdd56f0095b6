package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"keel/policy"
)

// lastCallsTime is how long the open calls have to finish once the client has closed its side.
const lastCallsTime = 2 * time.Second

const maxLineBytes = 32 << 20

// ServeStdio speaks MCP on standard input and output until the client closes them or ctx ends.
func (s *Server) ServeStdio(ctx context.Context) error {
	s.Engine.WatchCheckouts()
	supervisor, err := s.supervisor(ctx, policy.Caller{})
	if err != nil {
		return err
	}
	if err := supervisor.Run(ctx, &stdio{}); ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// stdio is the transport of one message to a line. The SDK's own would end the process, and an
// ephemeral one's work with it, at the first bad or long line; and it drops the last answers to a pipe.
type stdio struct {
	messages chan jsonrpc.Message
	closed   context.Context
	close    context.CancelFunc
	// open holds, for the id of each call, a channel that closes when it is answered.
	open sync.Map
}

func (s *stdio) Connect(ctx context.Context) (mcp.Connection, error) {
	s.messages = make(chan jsonrpc.Message)
	s.closed, s.close = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer s.close()
		for input := bufio.NewReader(os.Stdin); ; {
			line, err := input.ReadBytes('\n')
			if line = bytes.Trim(line, "\ufeff \t\r\n"); len(line) > 0 {
				s.receive(line)
			}
			if err != nil {
				s.awaitAnswers()
				return
			}
		}
	}()
	return s, nil
}

func (s *stdio) receive(line []byte) {
	message, err := jsonrpc.DecodeMessage(line)
	if len(line) > maxLineBytes {
		err = fmt.Errorf("the message is over %d MB: pass large files by path", maxLineBytes>>20)
	}
	var id jsonrpc.ID
	if request, ok := message.(*jsonrpc.Request); ok {
		id = request.ID
	}
	if err != nil {
		refuse(id, line, err)
		return
	}
	if id.IsValid() {
		s.open.Store(id, make(chan struct{}))
	}
	select {
	case s.messages <- message:
	case <-s.closed.Done():
	}
}

// refuse does not go through the SDK, which cannot write the null id of a request that has none.
func refuse(id jsonrpc.ID, line []byte, cause error) {
	failure := jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "send one JSON-RPC message to a line: " + cause.Error()}
	if !json.Valid(line) {
		failure.Code = jsonrpc.CodeParseError
	}
	// A client that has gone shows at the next read.
	_ = json.NewEncoder(os.Stdout).Encode(struct {
		Version string        `json:"jsonrpc"`
		ID      any           `json:"id"`
		Error   jsonrpc.Error `json:"error"`
	}{"2.0", id.Raw(), failure})
}

func (s *stdio) awaitAnswers() {
	late := time.After(lastCallsTime)
	s.open.Range(func(_, answered any) bool {
		select {
		case <-answered.(chan struct{}):
			return true
		case <-late:
			return false
		}
	})
}

func (s *stdio) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-s.messages:
		return message, nil
	case <-s.closed.Done():
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Write needs no lock, since a file takes one whole write at a time.
func (s *stdio) Write(_ context.Context, message jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(message)
	if err == nil {
		_, err = os.Stdout.Write(append(data, '\n'))
	}
	if response, ok := message.(*jsonrpc.Response); ok {
		if answered, ok := s.open.LoadAndDelete(response.ID); ok {
			close(answered.(chan struct{}))
		}
	}
	return err
}

func (s *stdio) Close() error {
	s.close()
	return nil
}

func (*stdio) SessionID() string { return "" }
