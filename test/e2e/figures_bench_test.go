//go:build e2e && bench

package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"
)

// A figure is one thing that is measured, once in every run.
type figure struct {
	work, unit      string
	spray, baseline []float64
}

var figures []*figure

func figureOf(work, unit string) *figure {
	i := slices.IndexFunc(figures, func(f *figure) bool { return f.work == work })
	if i < 0 {
		i, figures = len(figures), append(figures, &figure{work: work, unit: unit})
	}
	return figures[i]
}

func record(t *testing.T, work, unit string, value float64) {
	t.Helper()
	t.Logf("figure: %s: %.2f %s", work, value, unit)
	f := figureOf(work, unit)
	f.spray = append(f.spray, value)
}

func recordBaseline(t *testing.T, work string, took time.Duration) {
	t.Helper()
	t.Logf("figure: %s, baseline: %.2f s", work, took.Seconds())
	f := figureOf(work, "s")
	f.baseline = append(f.baseline, took.Seconds())
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func spread(values []float64, unit string) string {
	if len(values) == 0 {
		return ""
	}
	return fmt.Sprintf("%.4g %s (%.4g to %.4g; %d)", median(values), unit, slices.Min(values), slices.Max(values), len(values))
}

// TestMain prints the figures after all that ran.
func TestMain(m *testing.M) {
	status := m.Run()
	rows := "\nWork\tspray: median (range; runs)\tBaseline\tRatio\n"
	for _, f := range figures {
		ratio := ""
		if len(f.spray) > 0 && len(f.baseline) > 0 {
			ratio = fmt.Sprintf("%.1f", median(f.baseline)/median(f.spray))
		}
		rows += strings.Join([]string{f.work, spread(f.spray, f.unit), spread(f.baseline, f.unit), ratio}, "\t") + "\n"
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if _, err := table.Write([]byte(rows)); cmp.Or(err, table.Flush()) != nil {
		status = 1
	}
	os.Exit(status)
}

// inTurn runs the contenders one after another, $BENCH_RUNS times over, so that a drift of the machine hits them alike.
func inTurn(t *testing.T, contenders ...contender) {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("BENCH_RUNS"), "3"))
	must(t, err)
	for range runs {
		for _, c := range contenders {
			if !t.Run(c.name, c.run) {
				t.FailNow()
			}
		}
	}
}

type contender struct {
	name string
	run  func(t *testing.T)
}

// outcome is what a program printed and cost.
type outcome struct {
	output    string
	took      time.Duration
	megabytes float64 // resident, at the most
}

func measure(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	syscall.Sync() // the last contender's writes are not this one's cost
	began := time.Now()
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &output)
	}
	return outcome{output.String(), time.Since(began), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1000}
}

// busy is the CPU time that the whole machine has used, in seconds.
func busy(t *testing.T) float64 {
	t.Helper()
	stat, err := os.ReadFile("/proc/stat")
	must(t, err)
	var user, nice, system, idle, waiting, interrupts, soft float64
	_, err = fmt.Sscanf(string(stat), "cpu %f %f %f %f %f %f %f", &user, &nice, &system, &idle, &waiting, &interrupts, &soft)
	must(t, err)
	const ticksPerSecond = 100
	return (user + nice + system + interrupts + soft) / ticksPerSecond
}

// timed runs spray as a person does, and records how long it took. The log gets its critical path.
func (l *lab) timed(t *testing.T, work string, args ...string) outcome {
	t.Helper()
	before := busy(t)
	o := measure(t, l.command(t.Context(), slices.Concat([]string{"run", "--", "spray", "-v"}, args)...))
	_, path, _ := strings.Cut(o.output, "Critical path")
	t.Logf("spray %s, while the machine used %.1f s of CPU:%s", args[0], busy(t)-before, path)
	record(t, work, "s", o.took.Seconds())
	return o
}
