package roadmap

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	utf "golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const free = "---\nstatus: free\n---\n"

// read reads a roadmap of pairs of a path under TASKS/ and a text. Its folders have their README.md.
func read(t rapid.TB, pairs ...string) *Roadmap {
	t.Helper()
	tree := fstest.MapFS{"TASKS/README.md": {}, "TASKS/01-a/README.md": {}, "TASKS/02-b/readme.md": {}}
	for pair := range slices.Chunk(pairs, 2) {
		tree["TASKS/"+pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	r, err := Read(tree)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTasksAsPeopleTypeThem(t *testing.T) {
	const clean = "---\nestado: en-curso\ntitulo: Export: CSV\nprioridad: alta\n---\n## Bloqueantes\n- [ ] 01-a/02-store.md — needs rows\n- [x] 01-a/03-old.md -- settled\n"
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	wide, _ := utf.UTF16(utf.LittleEndian, utf.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":             clean,
		"English":           swap("estado: en-curso", "status: in progress", "titulo", "title", "prioridad: alta", "priority: high", "Bloqueantes", "Blocked by"),
		"BOM and CRLF":      "\ufeff" + swap("\n", "\r\n"),
		"CR":                swap("\n", "\r"),
		"UTF-16":            wide,
		"capitals":          swap("estado: en-curso", "Estado: EN CURSO", "titulo", "Título", "alta", "Alta", "Bloqueantes", "BLOQUEANTES:", "[x]", "[X]", "02-store.md", "02-Store.MD"),
		"decomposed accent": swap("titulo", "ti\u0301tulo"),
		"spaces":            "\n\n" + swap("\n", " \t\n\n", "Export: ", "Export:\u00a0", ": ", " :\u00a0"),
		"indented":          swap("\n", "\n  "),
		"quotes, comments":  swap("en-curso", `"en-curso" # since May`, "Export: CSV", "“Export: CSV”", "alta", "'alta'\n# a note\nowner: ops\ntags:\n  - x\nmeta:\n  status: odd"),
		"folded title":      swap("titulo: Export: CSV", "titulo: >\n  Export:\n  CSV"),
		"heading as title":  swap("titulo: Export: CSV\n", "", "## Bloq", "# Export: CSV\n## Bloq"),
		"other bullets":     swap("- [ ]", "* []", "- [x]", "2. [x]", "—", "–"),
		"no box":            swap("- [ ] 01-a/02-store.md — ", "- `02-store`: "),
		"no bullet":         swap("- [", "["),
		"bare name":         swap("01-a/02-store.md —", "store -"),
		"link":              swap("01-a/02-store.md", "[the store](../01-a/02-store.md)"),
		"Windows path":      swap("01-a/02-store.md", `TASKS\01-a\02-store.md`),
		"bold label":        swap("## Bloqueantes", "**Bloqueantes:**"),
		"underlined":        swap("## Bloqueantes", "Bloqueantes\n-----"),
		"wrapped reason":    swap("needs rows", "needs rows\n  and more"),
		"other sections":    clean + "<!--\n- [ ] gone\n-->\n## Steps\n- [ ] write it\n```\n## Blockers\n- [ ] sample\n```\n",
		"in front matter":   swap("---\n## Bloqueantes\n- [ ] ", "depends_on:\n  - ", "- [x] 01-a/03-old.md -- settled", "---"),
	} {
		r := read(t, "02-b/01-export.md", text, "01-a/02-store.md", free, "01-a/03-old.md", free)
		task, _ := r.Find("export")
		got := fmt.Sprint(task.Status, " ", task.Priority, " ", task.Needs(), " ", task.Title, r.Problems)
		if want := "in-progress high [01-a/02-store] Export: CSV[]"; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		edited, err := SetStatus([]byte(text), Done)
		if after := Parse(task.File, edited); err != nil || after.Status != Done || after.Text() != task.Text() {
			t.Errorf("%s: after SetStatus: %q, %v", name, edited, err)
		}
	}
}

func TestProblemsNameFileLineAndCause(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"01-a/09-x.md", "# Title\n", "09-x.md:1: there is no front matter"},
		{"01-a/09-x.md", "\n---\nestado: libre\n", "09-x.md:2: the front matter does not end"},
		{"01-a/09-x.md", "---\ntitulo: x\n---\n", "09-x.md:1: the front matter has no status"},
		{"01-a/09-x.md", "---\nestado: not done\n---\n", `09-x.md:2: the status "not done" is not one of free (libre)`},
		{"01-a/09-x.md", "---\nestado: libre\nstatus: done\n---\n", "09-x.md:3: status is given twice, first on line 2"},
		{"01-a/09-x.md", "---\nestado: libre\nprioridad: P0\n---\n", `09-x.md:3: the priority "P0"`},
		{"01-a/09-x.md", "---\nestado: libre\nprioridad alta\n---\n", "09-x.md:3: \"prioridad alta\" is not `key: value`"},
		{"01-a/09-x.md", "---\nestado: libre\nt\xedtulo: x\n---\n", "09-x.md:3: this is not UTF-8"},
		{"01-a/09-x.md", free + "## Blockers\n- [ ] 07-gone.md\n", `09-x.md:5: the blocker "07-gone.md" names no task`},
		{"01-a/09-x.md", free + "## Blockers\n- [ ] 01-twin.md\n", "09-x.md:5: the blocker \"01-twin.md\" could be 01-a/01-twin, 02-b/01-twin"},
		{"01-a/09-x.md", free + "## Blockers\nWaiting for legal\n", `09-x.md:5: "Waiting for legal" is among the blockers`},
		{"01-a/09-x.md", free + "## Blockers\n- [ ] 09-x\n", "09-x.md:5: the blocker 01-a/09-x leads into a cycle"},
		{"01-a/09-x.md", free + "```\n## Blockers\n- [ ] 01-a/01-twin\n", "09-x.md:6: the file ends inside a code block"},
		{"01-a/09-x.md", free + strings.Repeat("x", MaxFileBytes), "09-x.md: it cannot be read"},
		{"09-x.md", free, "TASKS/09-x.md: a task outside a group"},
		{"01-a/deep/09-x.md", free, "TASKS/01-a/deep: a folder inside a group"},
		{"03-c/01-y.md", free, "TASKS/03-c: it has no README.md"},
	} {
		r := read(t, c.file, c.text, "01-a/01-twin.md", free, "02-b/01-twin.md", free, "_borradores/idea.md", "anything")
		if len(r.Problems) != 1 || !strings.Contains(r.Problems[0].String(), c.want) {
			t.Errorf("got %v, want %s", r.Problems, c.want)
		}
		if task, err := r.Find("09-x"); err == nil {
			if _, err := task.Claim(nil, Holder{Name: "a"}, time.Time{}); !errors.Is(err, ErrUnavailable) {
				t.Errorf("%s: the claim gave %v", c.want, err)
			}
		}
	}
}

func TestAClaimLastsItsLeaseAndOnlyItsHolderRenews(t *testing.T) {
	task, now := Parse("TASKS/a/b.md", []byte(free)), time.Unix(0, 0)
	first, err := task.Claim(nil, Holder{Name: "a"}, now)
	renewed, renewErr := task.Claim(&first, Holder{Name: "a"}, now.Add(time.Minute))
	if err != nil || renewErr != nil || first.Expires.Unix() != 1800 || renewed.Expires.Unix() != 1860 {
		t.Errorf("%v, %v, %v, %v", first, err, renewed, renewErr)
	}
	for _, other := range []Holder{{Name: "b"}, {Name: "a", Session: "s"}} {
		if _, err := task.Claim(&first, other, now); !errors.Is(err, ErrUnavailable) {
			t.Errorf("%v took a held task: %v", other, err)
		}
	}
}

// Any text reads without a panic, and an edit of its status changes one word and nothing that is read.
func TestSetStatusKeepsTheRest(t *testing.T) {
	piece := rapid.OneOf(rapid.StringN(0, 8, -1), rapid.SampledFrom([]string{
		"---", "estado: libre", " Status : 'in progress' # libre", "title: libre", "  x", "## Blockers", "- [ ] a", "[x]", "```", "<!--", "-->", "[a](", "\xff", "blockers:", "===", "",
	}))
	rapid.Check(t, func(t *rapid.T) {
		lines := func(name string) []string { return rapid.SliceOfN(piece, 0, 5).Draw(t, name) }
		all := slices.Concat([]string{"---"}, lines("before"), []string{"estado: libre"}, lines("after"), []string{"---"}, lines("body"))
		data := []byte(rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") + strings.Join(all, rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "ending")))
		before := Parse("TASKS/a/b.md", data)
		edited, err := SetStatus(data, Done)
		if before.Status == "" {
			if err == nil || len(before.Problems) == 0 {
				t.Fatalf("with no status: %v, %v", err, before.Problems)
			}
			return
		}
		after := Parse("TASKS/a/b.md", edited)
		if before.Status = Done; err != nil || fmt.Sprint(before) != fmt.Sprint(after) {
			t.Fatalf("%v\n%+v\n%+v", err, before, after)
		}
		if !bytes.Equal(bytes.Replace(edited, []byte("estado: hecho"), []byte("estado: libre"), 1), data) && !bytes.Equal(bytes.Replace(edited, []byte("'done'"), []byte("'in progress'"), 1), data) {
			t.Fatalf("%q became %q", data, edited)
		}
	})
}

// Doing whatever is ready, again and again, finishes each task after its blockers, and leaves only those with a problem.
func TestReadyTasksRespectTheirBlockers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		needs := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 7), 0, 2), 8, 8).Draw(t, "needs")
		var pairs []string
		for i, blockers := range needs {
			text := []byte(free + "## Blockers\n")
			for _, blocker := range blockers {
				text = fmt.Appendf(text, "- [ ] %02d-task.md\n", blocker)
			}
			pairs = append(pairs, fmt.Sprintf("01-a/%02d-task.md", i), string(text))
		}
		first := read(t, pairs...)
		p, left := first.Plan(nil)
		if stuck := len(first.Problems); len(left) != stuck || len(p.Nodes) != 8-stuck || stuck < 8 && p.Check() != nil {
			t.Fatalf("the plan %v leaves out %v, and has the problems %v", p, left, p.Check())
		}
		for {
			tasks := read(t, pairs...).Tasks
			i := slices.IndexFunc(tasks, func(t Task) bool { state, _ := t.Standing(nil); return state == Ready })
			if i < 0 {
				for i, task := range tasks {
					if (task.Status == Done) != (len(first.Tasks[i].Problems) == 0) {
						t.Fatalf("%s is %s, with the problems %v", task.ID, task.Status, first.Tasks[i].Problems)
					}
				}
				return
			}
			if slices.ContainsFunc(needs[i], func(j int) bool { return tasks[j].Status != Done }) {
				t.Fatalf("%s is ready before its blockers", tasks[i].ID)
			}
			edited, _ := SetStatus([]byte(pairs[2*i+1]), Done)
			pairs[2*i+1] = string(edited)
		}
	})
}

func TestAPlanGoesByPriorityAndLeavesOutWhatOthersHold(t *testing.T) {
	const urgent = "---\nstatus: free\npriority: high\nblockers: "
	r := read(t, "01-a/1.md", free, "01-a/2.md", free, "01-a/3.md", urgent+"2\n---", "01-a/4.md", free, "01-a/5.md", urgent+"4\n---",
		"01-a/6.md", "---\nstatus: done\n---", "01-a/一.md", urgent+"6\n---", "01-a/二.md", free)
	p, left := r.Plan(map[string]*Claim{"01-a/4": {Holder: Holder{Name: "n", Session: "s"}}})
	var nodes []string
	for _, n := range p.Nodes {
		nodes = append(nodes, fmt.Sprint(n.ID, n.Needs))
	}
	want := "[01-a-2[] 01-a-3[01-a-2] 01-a[] 01-a-1[] 01-a-4[]] [01-a/4: session s (node n) holds it 01-a/5: it waits for 01-a/4]"
	if got := fmt.Sprint(nodes, left); got != want || p.Check() != nil {
		t.Errorf("got %s, want %s; %v", got, want, p.Check())
	}
}

func TestAnAddedTaskReadsBack(t *testing.T) {
	const title = `Añade "it's" \ # now`
	file := read(t, "01-a/07-x.md", free).Add("01-a", title, "Text")[0]
	if task := Parse(file.Path, []byte(file.Text)); task.ID != "01-a/08-anade-it-s-now" || task.Title != title || task.Status != Free || task.Problems != nil {
		t.Errorf("%+v", task)
	}
}

func BenchmarkRead500WordyTasks(b *testing.B) {
	tree := fstest.MapFS{}
	for i := range 500 {
		text := free + strings.Repeat("A line of a task that goes on about what is wanted, and why: at some length.\n", 60)
		tree[fmt.Sprintf("TASKS/01-a/%03d-task.md", i)] = &fstest.MapFile{Data: fmt.Appendf(nil, "%s## Blockers\n- [ ] %03d-task.md\n", text, i/2)}
	}
	for b.Loop() {
		if _, err := Read(tree); err != nil {
			b.Fatal(err)
		}
	}
}
