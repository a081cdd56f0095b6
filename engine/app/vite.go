package app

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"os"
	"path"
	"path/filepath"

	"keel/turn/process"
)

// buildsPerBundler bounds what a bundler can leak.
const buildsPerBundler = 50

//go:embed bundler.mjs
var bundlerScript []byte

// bundle has the project's own Vite build the app, in a process that stays, since loading Vite takes longer than a build.
func (j job) bundle(ctx context.Context, public []string) error {
	if j.builds++; !j.bundler.alive() || j.builds > buildsPerBundler {
		if err := j.startBundler(); err != nil {
			return err
		}
	}
	// Its maps then name each file from the top of the project.
	request := struct {
		Out string   `json:"out"`
		Top string   `json:"top"`
		Env []string `json:"env,omitempty"`
	}{filepath.Join(j.out.Name(), "dist"), j.tree.Name(), public}
	_ = json.NewEncoder(j.bundler.stdin).Encode(request) // If it has ended, it has said why.
	var failures []buildError
	select {
	case <-ctx.Done():
		j.bundler.end()
		return ctx.Err()
	case <-j.bundler.ended:
		return j.located("vite build", "stopped", j.bundler.said())
	case answer := <-j.bundler.reports:
		if err := json.Unmarshal([]byte(answer), &failures); err != nil {
			j.bundler.end()
			return faulty("The build gave no result: %.500s", answer)
		}
	}
	if len(failures) == 0 {
		return j.front.files(j.out, "dist", true)
	}
	var problems fault
	for _, failure := range failures {
		failure.bundled = true
		problems = append(problems, j.problem(failure))
	}
	return problems
}

func (j job) startBundler() error {
	j.bundler.end()
	script := path.Join(j.dir, "node_modules", ".keel-bundler.mjs") // From there it finds the project's Vite.
	if err := errors.Join(j.tree.MkdirAll(path.Dir(script), 0o777), j.tree.WriteFile(script, bundlerScript, 0o666)); err != nil {
		return err
	}
	requests, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	c := j.spawn(process.Spec{Path: "node", Args: []string{filepath.Join(j.tree.Name(), script)}, Stdin: requests})
	go func() {
		<-c.ended
		requests.Close()
	}()
	c.stdin, j.bundler, j.builds = stdin, c, 1
	return nil
}
