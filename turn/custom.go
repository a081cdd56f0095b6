package turn

import (
	"errors"
	"strings"

	"keel/policy"
	"keel/turn/process"
)

var errNoCommand = errors.New("the custom provider needs a command: set the agent's command")

// custom runs a shell command with the prompt on stdin. Its stdout is the answer.
type custom struct {
	*record
	answer tail
}

func (c *custom) command() (process.Spec, error) {
	spec := c.spec
	if strings.TrimSpace(spec.Agent.Command) == "" {
		return process.Spec{}, errNoCommand
	}
	message, _, err := spec.message()
	if err != nil {
		return process.Spec{}, err
	}
	config, err := spec.writeMCPConfig()
	if err != nil {
		return process.Spec{}, err
	}
	cmd := process.Shell(spec.Agent.Command)
	cmd.Stdin = strings.NewReader(paragraphs(spec.System, message))
	cmd.Env = []string{"KEEL_MCP_CONFIG=" + config}
	if spec.ReadOnly {
		cmd.Env = append(cmd.Env, "KEEL_TURN_READ_ONLY=1")
	}
	c.emit(Activity{Kind: Started})
	return cmd, nil
}

func (c *custom) Write(output []byte) (int, error) { return c.answer.Write(output) }

func (c *custom) poll() {}

func (c *custom) finish(exit process.Exit, _ string) {
	c.result.Usage.Unpriced = true
	c.say(c.answer.String())
	// A command that was stopped may exit with 0 all the same.
	if exit.Code == 0 && c.stopped.kind == "" {
		c.conclude(ending{kind: policy.Completed})
	}
}
