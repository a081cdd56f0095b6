package process

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"keel/config/safefs"
	"keel/policy"
)

// Confinement says what a child, and all that it starts, may do with files. It may read
// whatever is not hidden, and write nowhere but to Write and to a temporary folder of its own.
//
// A path is absolute, and stands for all that lies below it. Of two that hold a file, the deeper
// one decides. One that does not exist is passed over. A nil Confinement confines nothing.
type Confinement struct {
	Write []string
	// Hide can be neither read nor written. The names in a hidden folder still show.
	Hide []string
	// Read opens paths below a hidden one.
	Read []string
	// Locks are folders in which empty folders may be made and removed, which is how Node programs lock a file.
	Locks []string
	// TempIn is where the temporary folder is made. It should be hidden.
	TempIn string
	// TempKey gives runs that follow each other the same folder, and so their tools' caches. They must not overlap.
	TempKey string
	// NoUDP6 also refuses it UDP sockets of IPv6, on Linux.
	NoUDP6 bool
}

// Writing returns a copy that may write to paths too. That of nil is nil.
func (c *Confinement) Writing(paths ...string) *Confinement {
	return c.with(func(c *Confinement) { c.Write = slices.Concat(c.Write, paths) })
}

// Reading returns a copy that may read paths too. That of nil is nil.
func (c *Confinement) Reading(paths ...string) *Confinement {
	return c.with(func(c *Confinement) { c.Read = slices.Concat(c.Read, paths) })
}

// Locking returns a copy with more Locks. That of nil is nil.
func (c *Confinement) Locking(folders ...string) *Confinement {
	return c.with(func(c *Confinement) { c.Locks = slices.Concat(c.Locks, folders) })
}

// Keyed returns a copy with that TempKey. That of nil is nil.
func (c *Confinement) Keyed(key string) *Confinement {
	return c.with(func(c *Confinement) { c.TempKey = key })
}

func (c *Confinement) with(change func(*Confinement)) *Confinement {
	if c == nil {
		return nil
	}
	changed := *c
	change(&changed)
	return &changed
}

// Covers reports whether path, which need not exist, lies in a folder that is already writable or hidden.
func (c *Confinement) Covers(path string) bool {
	named := c.resolved()
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		resolved, _ := filepath.EvalSymlinks(path)
		if slices.ContainsFunc(slices.Concat(named.Write, named.Hide), func(dir string) bool { return safefs.Within(dir, resolved) }) {
			return true
		}
	}
	return false
}

// String tells one set of limits from another.
func (c *Confinement) String() string {
	if c == nil {
		return "unconfined"
	}
	return fmt.Sprintf("write %q, hide %q", c.Write, c.Hide)
}

// Explain returns a remark for a failed child's output that shows a refused file, or else "".
func (c *Confinement) Explain(output string) string {
	if c == nil {
		return ""
	}
	signs := []string{"permission denied", "operation not permitted", "eacces", "eperm", "accessdeniedexception"}
	for line := range strings.Lines(output) {
		lower := strings.ToLower(line)
		if strings.Contains(line, "/") && slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(lower, sign) }) {
			return " keel's sandbox may have refused it a path (" + policy.Headline(line, 200) + "). To let it write there, " +
				"add the folder to the project's writable (put_project) or to the setting confinement.writable, and start again."
		}
	}
	return ""
}

// Sandbox is what this machine can do to confine a child.
type Sandbox struct {
	// Name is such as "Landlock ABI 6". It is empty where there is none, and Missing then says why.
	Name    string `json:"name,omitempty"`
	Missing string `json:"missing,omitempty"`
	// Gaps are what an old one cannot stop.
	Gaps []string `json:"gaps,omitempty"`
}

// start starts cmd. Call done once it has ended.
func (c *Confinement) start(cmd *exec.Cmd) (done func(), err error) {
	if c == nil {
		return func() {}, cmd.Start()
	}
	temp, err := c.makeTemp()
	if err != nil {
		return nil, err
	}
	cmd.Env = append(cmd.Env, temp.variables(cmd.Env)...)
	if err := startConfined(cmd, c.Writing(temp.path).resolved()); err != nil {
		temp.remove()
		return nil, err
	}
	return temp.remove, nil
}

// resolved names each path as the kernel does.
func (c *Confinement) resolved() Confinement {
	// A child may have put a link in the place of what lies in a folder that it can write to.
	planted := func(path string) bool {
		return slices.ContainsFunc(c.Write, func(dir string) bool {
			return dir != path && safefs.Within(dir, path) && !slices.ContainsFunc(c.Hide, func(hidden string) bool { return safefs.Within(dir, hidden) })
		})
	}
	resolve := func(paths []string, skip func(string) bool) (found []string) {
		for _, path := range paths {
			if path = filepath.Clean(path); !filepath.IsAbs(path) || skip(path) {
				continue
			}
			if path, err := filepath.EvalSymlinks(path); err == nil {
				found = append(found, path)
			}
		}
		return found
	}
	return Confinement{
		Write: resolve(c.Write, planted), Read: resolve(c.Read, planted), Locks: resolve(c.Locks, planted),
		Hide: resolve(c.Hide, func(string) bool { return false }), NoUDP6: c.NoUDP6,
	}
}

// seatbelt returns the options of macOS's sandbox-exec. Paths travel as parameters, so none is read as a rule.
func (c Confinement) seatbelt() []string {
	type rule struct{ text, path string }
	var rules []rule
	add := func(text string, paths []string) {
		for _, path := range paths {
			rules = append(rules, rule{text, path})
		}
	}
	add(`(allow file-write-create file-write-unlink file-write-times (require-all (subpath @) (vnode-type DIRECTORY)))`, c.Locks)
	add(`(allow file-read-data (subpath @))`, c.Read)
	add(`(allow file-read-data file-write* (subpath @))`, c.Write)
	add(`(deny file-write* (subpath @)) (deny file-read-data (require-all (subpath @) (vnode-type REGULAR-FILE)))`, c.Hide)
	// The last rule that matches holds.
	slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Compare(len(a.path), len(b.path)) })

	profile := []string{`(version 1) (allow default) (deny file-write*) (deny appleevent-send) (deny lsopen) (deny job-creation)`,
		`(deny signal) (allow signal (target same-sandbox))`,
		`(allow file-write* (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper") (regex #"^/dev/(fd/|ttys)[0-9]+$"))`}
	var options []string
	for i, rule := range rules {
		name := "P" + strconv.Itoa(i)
		profile = append(profile, strings.ReplaceAll(rule.text, "@", `(param "`+name+`")`))
		options = append(options, "-D", name+"="+rule.path)
	}
	return append(options, "-p", strings.Join(profile, "\n"))
}
