package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	kt "keel/cmd/keel/keeltest"
	"keel/server"
)

func TestDoctorNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	w := kt.New(t, `echo '[package]' >Cargo.toml; mkdir src; echo '#[test] fn t() {}' >src/lib.rs`)
	w.Sh(fmt.Sprintf(`mkdir -p %s/bin %[1]s/.cursor; ln -s "$(command -v git)" %[1]s/bin`, w.Dir))
	w.Env = append(w.Env, "PATH="+w.Dir+"/bin", "KEEL_DEFAULT_PROVIDER=claude")
	// Each provider has a stand-in, so that no CLI of this machine's is asked about its login.
	for _, provider := range []string{"claude", "codex", "gemini", "copilot", "opencode"} {
		w.Write("bin/"+provider, "#!/bin/sh\necho 1.2.3 '\"loggedIn\": false'")
	}
	health := func(code int) string {
		var lines []string
		for _, f := range kt.JSON[server.Diagnosis](w, code, "doctor").Findings {
			lines = append(lines, fmt.Sprint(f.Name, " ", f.Health, " ", f.Detail, " ", f.Fix))
		}
		return strings.Join(lines, "\n")
	}
	kt.Contains(t, health(1), "git green", "store green", "claude red 1.2.3", "claude auth login", "runners red cargo test", "install cargo",
		"graph green 2 files", "registration yellow cursor", "confinement ", "binary ", "worker absent")

	w.Write("bin/claude", "#!/bin/sh\necho 1.2.3")
	w.Write("bin/cargo", "#!/bin/sh")
	exits(w, 0, []string{"init", "--client", "cursor"})
	kt.Contains(t, health(0), "claude green", "runners green", "registration green cursor")

	w.Env = append(w.Env, "KEEL_DATABASE_URL=")
	w.Write("bin/old/git", "#!/bin/sh\necho git version 2.9.1")
	w.Env = append(w.Env, "PATH="+w.Dir+"/bin/old:"+w.Dir+"/bin")
	if err := os.MkdirAll(w.Home+"/store", 0o700); err != nil {
		t.Fatal(err)
	}
	w.Sh("echo not a database, though long enough to be read as one >" + w.Home + "/store/keel.db")
	kt.Contains(t, health(1), "git red", "store red")
}
