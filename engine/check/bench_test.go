package check_test

import (
	"fmt"
	"testing"
	"time"

	"keel/engine/check"
)

// BenchmarkPreflight reports keel's own time: all that is not the runner's.
func BenchmarkPreflight(b *testing.B) {
	for _, files := range []int{400, 3000} {
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			p := newProject(b, "go", fmt.Sprintf(`mkdir more; i=0; while [ $i -lt %d ]; do i=$((i+1)); echo "package more // $i" >more/f$i.go; done`, files))
			p.preflight(breakRate, check.Query{})
			var own time.Duration
			for b.Loop() {
				p.sh("echo '// touched' >>rate/rate.go")
				start := time.Now()
				got := p.preflight("", check.Query{})
				own += time.Since(start) - time.Duration(got.Runs[0].Seconds*float64(time.Second))
			}
			b.ReportMetric(own.Seconds()*1000/float64(b.N), "own-ms/op")
		})
	}
}
