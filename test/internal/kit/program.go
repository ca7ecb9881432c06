package kit

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
)

// program is a T for a command that is no test. It need not clean up: hack/cluster.sh removes the cluster.
type program struct{ start time.Time }

// ConnectProgram is Connect for such a command. It logs with the time since now, and exits on a failure.
func ConnectProgram() *Cluster { return Connect(program{time.Now()}) }

func (program) Helper()                  {}
func (program) Failed() bool             { return false }
func (program) Cleanup(func())           {}
func (program) Context() context.Context { return context.Background() }

func (p program) Logf(format string, args ...any) {
	seconds := int(time.Since(p.start).Seconds())
	fmt.Printf("[%2d:%02d] %s\n", seconds/60, seconds%60, fmt.Sprintf(format, args...))
}

func (p program) Fatalf(format string, args ...any) {
	p.Logf(format, args...)
	os.Exit(1)
}

// Conv returns every nth request of a stretch of the bundled conv trace, with times from the first of them.
func Conv(from, length time.Duration, nth int) (arrivals []Arrival) {
	seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)).Round(time.Millisecond) }
	stretch := slices.DeleteFunc(Must(trace.Bundled("conv", trace.DefaultOptions())).Requests, func(r simulator.Request) bool {
		return seconds(r.Arrival) < from || seconds(r.Arrival) >= from+length
	})
	for chunk := range slices.Chunk(stretch, nth) {
		arrivals = append(arrivals, Arrival{seconds(chunk[0].Arrival - stretch[0].Arrival), seconds(chunk[0].Duration)})
	}
	return arrivals
}
