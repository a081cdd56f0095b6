package bench

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	kt "keel/cmd/keel/keeltest"
	"keel/resources"
)

var (
	only     = flag.String("only", "", "time only the calls whose names match this regular expression")
	quantile = flag.Float64("quantile", 0.5, "which of a call's times to show: 0 is the best, which suits a busy machine")
)

// A call is repeated until it has had either.
const (
	mostRounds = 5
	rowTime    = time.Second / 2
)

// A call has outgrown its job when it is over its factor by more than noise. The first leaves room for deeper indexes.
const (
	flatGrowth   = 2
	linearGrowth = 10
	noiseMS      = 1
)

// Jobs that many calls have.
const (
	// theList is that of a call which lists things, and counts them all.
	theList = "its list"
	// freshGraph is that of a question to the import graph. A server watches the files, and a new process has to look at each.
	freshGraph = "files, in a new process"
)

const commandLine = "Command line"

// call is one row of the table. In its texts, {name} stands for a value of the world's.
type call struct {
	// name starts with a tool's name, or is a command line.
	name string
	// input is a tool's arguments, or a command's standard input.
	input string
	// want is a part of the answer that only the work itself puts there.
	want string
	// job names what the call has to go through, if more than its one subject.
	job string
	// before and after are not timed.
	before, after func(*world)
	// once is for a slow call whose caches an earlier row has filled.
	once bool

	// The rest is for commands: variables to add, whether a person must run it, and whether it only ends at a signal.
	env           []string
	person, stays bool
}

// way is an interface, and a column of the table. Its function is nil for a call that it does not offer.
type way struct {
	name string
	of   func(*world, call) func() (answer string, err error)
}

func ways() []way {
	return []way{{"stdio", overStdio}, {"HTTP", overSharedHTTP}, {"HTTP, scoped", overScopedHTTP}, {commandLine, overCommandLine}}
}

func allCalls() []call {
	return slices.Concat(resourceCalls(), readingTools(), readingCommands(), writingTools(), writingCommands(), deliveries(), previews())
}

// BenchmarkEverything times every tool, resource and command in each way to call it, in a usual world and in one
// of ten times its size by turns. It prints one Markdown table, with the call that grows most first.
func BenchmarkEverything(b *testing.B) {
	wanted, err := regexp.Compile(*only)
	must(b, err)
	worlds := [2]*world{newWorld(b, 1), newWorld(b, 10)}
	var rows []row
	for _, c := range allCalls() {
		if !wanted.MatchString(c.name) {
			continue
		}
		began := time.Now()
		if r, err := measure(worlds, c); err != nil {
			b.Errorf("%s: %v", c.name, err)
		} else {
			rows = append(rows, r)
		}
		if testing.Verbose() {
			b.Log(c.name, "took", time.Since(began))
		}
	}
	fmt.Print("\n", table(rows), "\n")
	b.ReportMetric(0, "ns/op")
}

// row holds a call's times by way, in the usual world and the tenfold one.
type row struct {
	call
	times map[string]*[2]samples
}

func measure(worlds [2]*world, c call) (row, error) {
	r, began := row{c, map[string]*[2]samples{}}, time.Now()
	for round := 0; round <= 1 || !c.once && round <= mostRounds && time.Since(began) < rowTime; round++ {
		for _, way := range ways() {
			// Round 0 fills the caches. A slow call has time for that in one way only.
			if way.of(worlds[0], c) == nil || round == 0 && (c.once || time.Since(began) > rowTime) {
				continue
			}
			r.times[way.name] = cmp.Or(r.times[way.name], new([2]samples))
			for size, w := range worlds {
				took, err := w.time(way, c)
				if err != nil {
					return r, fmt.Errorf("%s, at %d times the usual size: %w", way.name, w.scale, err)
				} else if round > 0 {
					r.times[way.name][size].add(took)
				}
			}
		}
	}
	return r, nil
}

func (w *world) time(way way, c call) (time.Duration, error) {
	w.calls++
	w.values["n"] = fmt.Sprint(w.calls)
	if c.before != nil {
		c.before(w)
	}
	do, began := way.of(w, c), time.Now()
	answer, err := do()
	took := time.Since(began)
	if want := w.fill(c.want); err != nil || !strings.Contains(squeezed(answer), squeezed(want)) {
		return 0, fmt.Errorf("%w: %.1500s", cmp.Or(err, fmt.Errorf("the answer lacks %s", want)), answer)
	}
	if w.answer = answer; c.after != nil {
		c.after(w)
	}
	return took, nil
}

// squeezed is the same for JSON that is indented and JSON that is not.
func squeezed(text string) string { return strings.Join(strings.Fields(text), "") }

// growth is that of the way in which the call grows most.
func (r row) growth() (most float64) {
	for _, times := range r.times {
		most = max(most, times[1].at(*quantile)/times[0].at(*quantile))
	}
	return most
}

func (r row) outgrowsItsJob() bool {
	for way, times := range r.times {
		limit := float64(linearGrowth)
		if r.job == "" || r.job == freshGraph && way != commandLine {
			limit = flatGrowth
		}
		if times[1].at(*quantile) > limit*times[0].at(*quantile)+noiseMS {
			return true
		}
	}
	return false
}

func table(rows []row) string {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(b.growth(), a.growth()) })
	lines := []string{"| Call | Growth | Its job grows with |", "|---|--:|---|"}
	for _, way := range ways() {
		lines[0], lines[1] = lines[0]+" "+way.name+" |", lines[1]+"--:|"
	}
	for _, r := range rows {
		growth := fmt.Sprintf("%.1fx", r.growth())
		if r.outgrowsItsJob() {
			growth = "**" + growth + "**"
		}
		cells := []string{"`" + r.title() + "`", growth, r.job}
		for _, way := range ways() {
			cell := ""
			if times := r.times[way.name]; times != nil {
				cell = milliseconds(times[0].at(*quantile)) + ", " + milliseconds(times[1].at(*quantile))
			}
			cells = append(cells, cell)
		}
		lines = append(lines, "| "+strings.Join(cells, " | ")+" |")
	}
	return strings.Join(lines, "\n") + "\n"
}

// title leaves out a command's long tail of arguments, which follows two spaces.
func (c call) title() string {
	title, _, _ := strings.Cut(c.name, "  ")
	return placeholder().ReplaceAllStringFunc(title, func(name string) string { return strings.ToUpper(strings.Trim(name, "{}")) })
}

func milliseconds(ms float64) string {
	if ms < 9.95 {
		return fmt.Sprintf("%.1f", ms)
	}
	return fmt.Sprintf("%.0f", ms)
}

func TestEveryToolResourceAndCommandIsTimed(t *testing.T) {
	w := kt.New(t, "")
	due := slices.Concat(slices.Collect(maps.Keys(w.Connect().Tools)), leafCommands(w))
	for _, r := range resources.All() {
		due = append(due, "read "+r.URI)
	}
	kt.Contains(t, strings.Join(due, ","), "open_session", "keel secret set", "keel version", "keel://audit")
	shape := func(name string) string { return placeholder().ReplaceAllString(name, "{}") + " " }
	for _, name := range due {
		if !slices.ContainsFunc(allCalls(), func(c call) bool { return c.want != "" && strings.HasPrefix(shape(c.name), shape(name)) }) {
			t.Errorf("BenchmarkEverything has no call of %s", name)
		}
	}
}

// leafCommands follows the lists of commands that --help shows.
func leafCommands(w *kt.World, path ...string) (leaves []string) {
	_, help, _ := strings.Cut(w.Keel(append(slices.Clone(path), "--help")...).Stdout, "Usage:")
	for _, listed := range regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z][a-z]`).FindAllStringSubmatch(help, -1) {
		leaves = append(leaves, leafCommands(w, append(slices.Clone(path), listed[1])...)...)
	}
	if leaves == nil {
		return []string{"keel " + strings.Join(path, " ")}
	}
	return leaves
}
