package process

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"keel/policy"
)

// relayName is the first argument of keel's own binary when an agent's CLI runs it as a hook.
const relayName = "tool-hook"

// blocks is the exit status by which a hook blocks. The CLIs take any other failure for consent.
const blocks = 2

// RelayCommand returns a shell command that posts its stdin to the URL in that file. It exits with 0 only on
// an answer of 204, and otherwise with 2 and the reason on stderr. The program must call [Init].
func RelayCommand(urlFile string) (string, error) {
	program, err := os.Executable()
	// codex takes a block with no reason for a hook that failed.
	return fmt.Sprintf("%s %s %s || { echo Blocked. >&2; exit %d; }", policy.ShellWord(program), relayName, policy.ShellWord(urlFile), blocks), err
}

// relay needs no time limit of its own: it ends with its turn, and the tool does not run meanwhile.
func relay(urlFile string) error {
	url, err := os.ReadFile(urlFile)
	if err != nil {
		return err
	}
	direct := http.Client{Transport: &http.Transport{}}
	response, err := direct.Post(string(url), "application/json", os.Stdin)
	if err != nil {
		return fmt.Errorf("keel's hooks cannot be reached: %w", errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	reason, _ := io.ReadAll(response.Body) // With or without one, it blocks.
	return errors.New(strings.TrimSpace(string(reason)))
}
