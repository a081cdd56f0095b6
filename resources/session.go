package resources

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"keel/policy"
	"keel/store"
)

func readEvidence(_ context.Context, r request) (Page, error) {
	var page struct {
		// Live is false when there is no evidence, or the tree has changed since.
		Live bool `json:"live"`
		*policy.Proof
		Matrix []policy.Area `json:"impact_matrix,omitempty"`
	}
	page.Live, page.Proof, page.Matrix = r.session.LiveProof() != nil, linkLogs(r.session.ID, r.session.Proof), r.session.Matrix
	if page.Proof != nil {
		for i, e := range page.Evidence {
			if len(e.Failures) > 0 && e.Log != "" && !slices.ContainsFunc(e.Failures, func(f policy.Failure) bool { return f.Trace == "" }) {
				page.Evidence[i].Output = "" // It would repeat the traces.
			}
		}
	}
	return r.document(page)
}

// linkLogs replaces each log's path by its resource.
func linkLogs(session string, proof *policy.Proof) *policy.Proof {
	if proof != nil {
		for i, e := range proof.Evidence {
			proof.Evidence[i].Log = logURI(session, e)
		}
	}
	return proof
}

func readDiff(ctx context.Context, r request) (Page, error) {
	patch, err := r.Diff(ctx, r.session)
	if err != nil {
		return Page{}, err
	}
	return r.slice(bytes.NewReader(patch))
}

func readReceipt(_ context.Context, r request) (Page, error) {
	return r.slice(strings.NewReader(r.session.Receipt()))
}

func readTurn(ctx context.Context, r request) (Page, error) {
	number, _ := strconv.Atoi(r.variables["turn"])
	prompt, err := r.Store.Prompt(ctx, r.session.ID, number)
	if errors.Is(err, store.ErrNotFound) {
		return Page{}, fmt.Errorf("the prompt of turn %s is %w: the session has started %d turns, counted from 1", r.variables["turn"], err, r.session.Turns)
	} else if err != nil {
		return Page{}, err
	}
	turn := struct {
		Turn   int                `json:"turn"`
		Result *policy.TurnResult `json:"result,omitempty"`
		Prompt string             `json:"prompt"`
		System string             `json:"system"`
	}{Turn: number, Prompt: string(prompt.Message), System: string(prompt.System)}
	ends, err := r.Store.Events(ctx, r.session.ID, store.Selection{Kinds: []policy.EventKind{policy.TurnEnded, policy.Lost}, Turn: number})
	if err != nil {
		return Page{}, err
	}
	for _, end := range ends {
		if end.Turn == number {
			turn.Result = end.Result
		}
	}
	return r.document(turn)
}

// A log's name is its run's folder and its file, joined by a dash.
func logURI(session string, e policy.Evidence) string {
	if e.Log == "" {
		return ""
	}
	return sessionURI(session, "/logs/"+filepath.Base(filepath.Dir(e.Log))+"-"+filepath.Base(e.Log))
}

func readLog(ctx context.Context, r request) (Page, error) {
	log, err := r.OpenLog(ctx, r.session.ID, strings.Replace(r.variables["log"], "-", "/", 1))
	if errors.Is(err, fs.ErrNotExist) {
		return Page{}, fmt.Errorf("log %q %w: %s names the logs", r.variables["log"], store.ErrNotFound, sessionURI(r.session.ID, "/evidence"))
	} else if err != nil {
		return Page{}, err
	}
	defer log.Close()
	return r.slice(log)
}
