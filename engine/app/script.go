package app

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"keel/turn/process"
)

const (
	// serveLimit is how long a project's own server may take to answer.
	serveLimit = 2 * time.Minute
	// pageLimit is how long a port that answers with no page is passed over, in case it is only the app's API.
	pageLimit = 3 * time.Second
)

//go:embed loopback.cjs
var loopbackScript []byte

// start runs the project's own script, and puts the port that serves its page behind the front.
func (j job) start(ctx context.Context) error {
	hook := filepath.Join(j.path, "loopback.cjs")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ports := []int{free.Addr().(*net.TCPAddr).Port}
	if err := errors.Join(free.Close(), os.WriteFile(hook, loopbackScript, 0o600)); err != nil {
		return err
	}
	j.server = j.spawn(process.Spec{Path: j.program, Args: []string{"run", j.script}, Env: []string{
		fmt.Sprint("PORT=", ports[0]), "HOST=127.0.0.1", "CI=true", // Without CI, some servers take a closed stdin for the order to stop.
		fmt.Sprintf("NODE_OPTIONS=%s --require %q", process.Getenv(j.env, "NODE_OPTIONS"), hook),
	}})
	command := j.program + " run " + j.script
	port, err := j.await(ctx, command, ports)
	if err == nil && beyondLoopback(port) {
		err = faulty("`%s` listens on every address of this machine. Have it listen on $HOST, which is 127.0.0.1.", command)
	}
	if err != nil {
		j.server.end()
		return err
	}
	j.front.forward(port)
	return nil
}

func (j job) await(ctx context.Context, command string, ports []int) (int, error) {
	waiting, cancel := context.WithTimeout(ctx, serveLimit)
	defer cancel()
	answered := map[int]time.Time{}
	for tick := time.Tick(25 * time.Millisecond); ; {
		select {
		case <-waiting.Done():
			return 0, j.located(command, "served nothing on $PORT in "+serveLimit.String(), j.server.said())
		case <-j.server.ended:
			return 0, j.located(command, "ended before it served a page", j.server.said())
		case said := <-j.server.reports:
			if port, err := strconv.Atoi(said); err == nil && !slices.Contains(ports, port) {
				ports = append(ports, port)
			}
		case <-tick:
		}
		for _, port := range ports {
			answers, page := probe(waiting, port)
			if answers && answered[port].IsZero() {
				answered[port] = time.Now()
			}
			if page || answers && time.Since(answered[port]) > pageLimit {
				return port, nil
			}
		}
	}
}

func probe(ctx context.Context, port int) (answers, page bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/", port), nil)
	if err != nil {
		return false, false
	}
	request.Header.Set("Accept", "text/html")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false, false
	}
	defer response.Body.Close()
	return true, response.StatusCode < 400 && strings.Contains(response.Header.Get("Content-Type"), "html")
}

// beyondLoopback finds a server that is not Node's and listens everywhere: it then holds its port on any other address too.
func beyondLoopback(port int) bool {
	other, err := net.Listen("tcp", fmt.Sprint("127.0.0.2:", port))
	if err == nil {
		other.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}
