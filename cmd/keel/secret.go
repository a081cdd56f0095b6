package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"keel/config"
	"keel/engine/extend"
	"keel/policy"
	"keel/resources"
)

func secretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "secret", Short: "Set and grant the secrets of scripts, integrations and boards", Args: cobra.NoArgs, RunE: stored(listSecrets),
		Long: "Only a person at a terminal can change a secret, and nothing shows its value.\n" +
			"A CI job sets " + config.SecretPrefix + "NAME to a value, and " + config.GrantPrefix + "NAME to the pins that `keel secret list` shows.",
		Example: "  keel secret\n  keel secret set API_TOKEN",
	}
	set := &cobra.Command{
		Use: "set NAME", Short: "Give a secret its value, and review those that ask for it", Args: cobra.ExactArgs(1), RunE: secretAction(setSecret),
		Example: "  keel secret set API_TOKEN\n  keel secret set DEPLOY_KEY --file deploy.pem",
	}
	set.Flags().String("description", "", "what it is for")
	set.Flags().String("file", "", "read the value from this file, as for a key of several lines")
	cmd.AddCommand(set,
		&cobra.Command{
			Use: "list", Short: "List the secrets, and who is granted each", Args: cobra.NoArgs, RunE: stored(listSecrets),
			Example: "  keel secret list",
		},
		&cobra.Command{
			Use: "grant NAME [RECEIVER]", Short: "Review what asks for a secret, and grant it", Args: cobra.RangeArgs(1, 2), RunE: secretAction(grantSecret),
			Example: "  keel secret grant API_TOKEN",
		},
		&cobra.Command{
			Use: "revoke NAME RECEIVER", Short: "Take a grant back", Args: cobra.ExactArgs(2),
			Example: "  keel secret revoke API_TOKEN orders",
			RunE: secretAction(func(ctx context.Context, a app, name string, args []string) error {
				return a.Engine.Vault.Revoke(ctx, a.call.By, name, args[0])
			}),
		},
		&cobra.Command{
			Use: "delete NAME", Short: "Delete a secret and its grants", Args: cobra.ExactArgs(1),
			Example: "  keel secret delete API_TOKEN",
			RunE: secretAction(func(ctx context.Context, a app, name string, _ []string) error {
				return a.Engine.Vault.Delete(ctx, a.call.By, name)
			}),
		},
	)
	return cmd
}

// secretAction runs a person's change of one secret, and shows how it then stands.
func secretAction(change func(ctx context.Context, a app, name string, args []string) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, a app, args []string) error {
		if a.call.By != policy.Person {
			return extend.ErrNeedsPerson
		}
		name := policy.SecretName(args[0])
		if policy.ValidSecretName(name) != nil { // It may be a value, so it is not repeated.
			return fmt.Errorf("give the secret's name alone, such as GITHUB_TOKEN: up to %d letters, digits and _", policy.MaxName)
		} else if err := a.Engine.ReadyOutside(ctx); err != nil {
			return err
		} else if err := change(ctx, a, name, args[1:]); err != nil {
			return err
		}
		return listSecrets(ctx, a, []string{name})
	})
}

func listSecrets(ctx context.Context, a app, names []string) error {
	secrets, err := a.Engine.Secrets(ctx, names...)
	if err != nil {
		return err
	}
	lines := resources.SecretLines(secrets...)
	return a.show(resources.List[resources.SecretLine]{Total: int64(len(lines)), Items: lines}, func() {
		if len(lines) == 0 {
			fmt.Println(strings.TrimSpace("There is no secret "+strings.Join(names, "")) + ".")
		}
		for _, s := range lines {
			fmt.Println(strings.TrimSpace(fmt.Sprintf("%s (%s) %s", s.Name, s.State, policy.Headline(s.Description, 200))))
			for _, use := range s.Uses {
				fmt.Printf("  %-9s  %s\n", use.State, policy.Visible(use.Pin))
			}
		}
	})
}

func setSecret(ctx context.Context, a app, name string, _ []string) error {
	description, _ := a.cmd.Flags().GetString("description")
	file, _ := a.cmd.Flags().GetString("file")
	value, err := readValue(name, file)
	if err == nil {
		err = a.Engine.Vault.Set(ctx, a.call.By, name, description, value)
	}
	if err != nil {
		return err
	}
	return grantSecret(ctx, a, name, nil)
}

func readValue(name, file string) (string, error) {
	if file == "" {
		return typed("The value of "+name+" (not shown): ", true)
	}
	opened, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	value, err := readText(io.LimitReader(opened, 4*extend.MaxValue))
	return string(value), err
}

// grantSecret shows each receiver that lacks the secret as it is now, and grants exactly that.
func grantSecret(ctx context.Context, a app, name string, receivers []string) error {
	uses, err := a.Engine.Ungranted(ctx, name, receivers...)
	for _, use := range uses {
		fmt.Fprintf(os.Stderr, "\n%s asks for %s:\n\n%s\n\n", spelledOut(use.Name), name, spelledOut(strings.TrimSpace(use.Shown)))
		answer, err := typed("Grant it, until it changes? [y/N] ", false)
		if err != nil {
			return fmt.Errorf("nothing more was granted: %w", err)
		} else if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			continue
		} else if err := a.Engine.Vault.Grant(ctx, a.call.By, name, use.Receiver); err != nil {
			return err
		}
		if tools, err := a.Engine.Probe(ctx, use.Receiver); err != nil {
			fmt.Fprintln(os.Stderr, "Granted, but", policy.Visible(err.Error()))
		} else if len(tools) > 0 {
			fmt.Fprintf(os.Stderr, "It answers, with %d tools.\n", len(tools))
		}
	}
	return err
}

// spelledOut escapes what a terminal would hide or act on, so that a person sees all that will run.
func spelledOut(text string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}
