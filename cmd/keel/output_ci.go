package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"keel/resources/ci"
)

// withReports gives a command the flags that write its result for a CI system.
// The command sets result, unless it fails first: the files then tell of the error, and never of an earlier run.
func withReports(result **ci.Result, cmd *cobra.Command) *cobra.Command {
	formats := []struct {
		flag, usage, path string
		mode              int
		render            func(ci.Result) ([]byte, error)
	}{
		{flag: "junit", usage: "write the result to this `file` as JUnit XML", mode: os.O_TRUNC, render: ci.Result.JUnit},
		{flag: "sarif", usage: "write the result to this `file` as SARIF 2.1.0", mode: os.O_TRUNC, render: ci.Result.SARIF},
		{flag: "summary", usage: "add the result to this `file` as Markdown, for a job's summary", mode: os.O_APPEND, render: ci.Result.Summary},
		{flag: "annotations", usage: "add the result to this `file` as GitHub's workflow commands", mode: os.O_APPEND, render: ci.Result.Annotations},
	}
	for i, f := range formats {
		cmd.Flags().StringVar(&formats[i].path, f.flag, "", f.usage)
	}
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// A file that is made now would be part of the change, so only its folder is.
		for _, f := range formats {
			if info, err := os.Stat(f.path); err == nil && info.IsDir() || f.path == "" && cmd.Flags().Changed(f.flag) {
				return fmt.Errorf("--%s %q is no file's name: give one, or leave the flag out", f.flag, f.path)
			} else if err := os.MkdirAll(filepath.Dir(f.path), 0o777); err != nil {
				return fmt.Errorf("--%s: %w", f.flag, err)
			}
		}
		outcome := run(cmd, args)
		if _, told := errors.AsType[exitCode](outcome); outcome != nil && (!told || *result == nil) {
			*result = new(ci.OfError(cmd.CommandPath(), outcome))
		}
		for _, f := range formats {
			if f.path == "" || *result == nil {
				continue
			} else if err := writeReport(f.path, f.mode, f.render, **result); err != nil {
				complain(fmt.Errorf("--%s: %w", f.flag, err))
				if outcome == nil {
					outcome = exitCode(1)
				}
			}
		}
		return outcome
	}
	return cmd
}

func writeReport(path string, mode int, render func(ci.Result) ([]byte, error), result ci.Result) error {
	text, err := render(result)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
