package app

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/subosito/gotenv"

	"keel/config/pattern"
	"keel/config/scrub"
	"keel/engine/extend/bundle"
	"keel/engine/workspace"
	"keel/policy"
	"keel/turn/process"
)

const (
	maxExportBytes = 100 << 20
	maxExportFiles = 15_000
)

// Export is the files of a commit that may leave the machine.
type Export struct {
	Files bundle.Files
	// LeftOut names the others: environment files, keys, links and submodules.
	LeftOut []string
}

// Exported reads a commit. It refuses one in which any file holds a secret that keel knows, or one of the checkout's environment files.
// ignoreFile, if the commit has it, lists more to leave out, as .gitignore does.
func Exported(ctx context.Context, repo *workspace.Repo, commit, ignoreFile string) (x Export, err error) {
	listing, err := repo.Git(ctx, "ls-tree", "-r", "-l", "-z", commit)
	if err != nil {
		return x, err
	}
	ignored, err := ignoredBy(ctx, repo, commit, ignoreFile)
	if err != nil {
		return x, err
	}
	type entry struct{ name, mode, id string }
	var entries []entry
	var ids []string
	total := 0
	for line := range strings.SplitSeq(string(listing), "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		switch fields := strings.Fields(about); {
		case name == "":
		case ignored[name], !strings.HasPrefix(fields[0], "100"), isPrivate(name):
			x.LeftOut = append(x.LeftOut, name)
		default:
			size, _ := strconv.Atoi(fields[3])
			entries, ids, total = append(entries, entry{name, fields[0], fields[2]}), append(ids, fields[2]), total+size
		}
	}
	if total > maxExportBytes || len(entries) > maxExportFiles {
		return x, fmt.Errorf("the project has %d files of %d MB, and at most %d files of %d MB are taken: deliver its branch", len(entries), total>>20, maxExportFiles, maxExportBytes>>20)
	}
	blobs, err := repo.Blobs(ctx, ids)
	if err != nil {
		return x, err
	}
	x.Files = bundle.Files{}
	var leaks []string
	local := localSecrets(ctx, repo, commit)
	for _, e := range entries {
		data := blobs[e.id]
		if holdsCredential(e.name, data) {
			x.LeftOut = append(x.LeftOut, e.name)
			continue
		}
		found := slices.Concat(scrub.Found(data), scrub.Found([]byte(e.name)))
		for value, name := range local {
			if bytes.Contains(data, []byte(value)) {
				found = append(found, name)
			}
		}
		for _, secret := range slices.Compact(slices.Sorted(slices.Values(found))) {
			leaks = append(leaks, secret+" in "+e.name)
		}
		x.Files[e.name] = bundle.File{Data: data, Executable: e.mode == "100755"}
	}
	if len(leaks) > 0 {
		return Export{}, fmt.Errorf("%w: %s. Nothing was delivered: use send_message to have the agent take it out", workspace.ErrHoldsSecret, policy.List(leaks, 10))
	}
	return x, nil
}

// localSecrets names, by their values, the credentials in the environment files that were kept out of a commit.
// An agent can read those, and copy one into the code. What a committed one has too, such as an example's placeholder, is no secret.
func localSecrets(ctx context.Context, repo *workspace.Repo, commit string) map[string]string {
	secrets, committed := map[string]string{}, ""
	for _, file := range envFiles(repo.Root, Request{}) {
		held, _ := repo.Git(ctx, "cat-file", "blob", commit+":"+file)
		data, _ := os.ReadFile(filepath.Join(repo.Root, file))
		text, _ := policy.Decode(data)
		committed += string(held)
		// Line by line, or one that is not understood would hide the rest.
		for line := range strings.Lines(text) {
			for name, value := range gotenv.Parse(strings.NewReader(line)) {
				for _, credential := range process.Credentials(name, value) {
					if !publicName().MatchString(name) {
						secrets[credential] = name + " of " + file
					}
				}
			}
		}
	}
	maps.DeleteFunc(secrets, func(value, _ string) bool { return strings.Contains(committed, value) })
	return secrets
}

// isPrivate knows the names of environment files and of logins, and those that would not unpack safely.
func isPrivate(name string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(name), "/"), func(part string) bool {
		return strings.HasPrefix(part, ".env") || strings.HasSuffix(part, ".env") || strings.Contains(part, `\`) ||
			slices.Contains([]string{"..", ".git", ".netrc", ".pgpass", ".dev.vars", ".git-credentials"}, part)
	})
}

var (
	// publicName matches the variables that bundlers build into the page.
	publicName    = pattern.Lazy(`^(VITE|REACT_APP|([A-Z]+_)?PUBLIC)_`)
	privateKey    = pattern.Lazy(`-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)+[A-Za-z0-9+/]{40}`)
	registryLogin = pattern.Lazy(`(?i)(_auth|authToken|authIdent|_password)\s*[=:]\s*"?[^$"\s]`)
)

func holdsCredential(name string, data []byte) bool {
	if base := path.Base(name); base == ".npmrc" || base == ".yarnrc.yml" {
		return registryLogin().Match(data)
	}
	return bytes.Contains(data, []byte("PRIVATE KEY-----")) && privateKey().Match(data)
}

// ignoredBy has git match a commit's files against the patterns in one of them.
func ignoredBy(ctx context.Context, repo *workspace.Repo, commit, file string) (map[string]bool, error) {
	patterns, absent := repo.Git(ctx, "cat-file", "blob", commit+":"+file)
	if file == "" || absent != nil {
		return nil, ctx.Err()
	}
	text, _ := policy.Decode(patterns)
	args := []string{"ls-files", "-z", "--cached", "--ignored", "--with-tree=" + commit, "--exclude-from=" + os.DevNull}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			args = append(args, "--exclude="+line)
		}
	}
	names, err := repo.Git(ctx, args...)
	ignored := map[string]bool{}
	for name := range strings.SplitSeq(string(names), "\x00") {
		ignored[name] = true
	}
	return ignored, err
}
