package bench

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// samples are the measurements of one figure. A median stands up to a busy machine better than a mean.
type samples []float64

func (s *samples) add(d time.Duration) { *s = append(*s, d.Seconds()*1000) }

func (s samples) at(share float64) float64 {
	return slices.Sorted(slices.Values(s))[int(share*float64(len(s)-1))]
}

func (s samples) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(s.at(0.1), "p10-ms")
	b.ReportMetric(s.at(0.5), "p50-ms")
	b.ReportMetric(s.at(0.9), "p90-ms")
}

func (s *samples) time(work func()) {
	began := time.Now()
	work()
	s.add(time.Since(began))
}

// laps times steps that take turns, so that a busy machine slows them alike.
type laps map[string]samples

func (l laps) time(name string, step func()) {
	started, times := time.Now(), l[name]
	step()
	times.add(time.Since(started))
	l[name] = times
}

func (l laps) reportMedians(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for name, times := range l {
		b.ReportMetric(times.at(0.5), name+"-ms")
	}
}

// cpuTime is what a process has used itself, without its children. It is 0 where there is no /proc.
func cpuTime(pid int) time.Duration {
	// Only the whole process's ticks, of 10 ms, include the threads that have ended.
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var user, system time.Duration
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		_, _ = fmt.Sscan(fields[13]+" "+fields[14], &user, &system)
	}
	return (user + system) * 10 * time.Millisecond
}

func residentMB(b *testing.B, pid int) float64 {
	out, _ := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	kb, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	if err != nil {
		b.Fatal(err)
	}
	return kb / 1024
}

// privateMB leaves out the program's own file, which all its processes share. It is 0 where there is no /proc.
func privateMB(pid int) (kb float64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	_, _ = fmt.Sscan(rest, &kb)
	return kb / 1024
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fieldOf finds a string in a result.
func fieldOf(t testing.TB, result, name string) string {
	t.Helper()
	found := regexp.MustCompile(`"` + name + `": ?"([^"]*)"`).FindStringSubmatch(result)
	if found == nil {
		t.Fatalf("there is no %s in %s", name, result)
	}
	return found[1]
}
