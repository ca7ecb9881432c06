// Command truth replays the same requests on the test cluster and in the simulator. Run it with make truth.
package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/headroom/headroom/internal/cli/explain"
	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/test/internal/kit"
)

const (
	length, warmup = 10 * time.Minute, time.Minute
	activators     = 2
	// minScale is about the mean load, and below what either setting asks for. From one pod, the
	// minutes would be those of a panic whose dozens of starts compete for the node's two cores.
	minScale = "9"
	// noticeable is the shortest wait that counts. A cluster cannot tell a shorter one from the way through its proxies.
	noticeable = 100 * time.Millisecond
)

// figures are the percentage of the requests that waited, and the mean pods that held a node.
type figures struct{ waited, pods float64 }

func (f figures) String() string { return fmt.Sprintf("%.1f%% | %.1f", f.waited, f.pods) }

func (f figures) near(measured figures) bool {
	waitsAlike := max(f.waited, measured.waited) <= 1.5*min(f.waited, measured.waited) || math.Abs(f.waited-measured.waited) <= 0.3
	return waitsAlike && math.Abs(f.pods/measured.pods-1) <= 0.1
}

type comparison struct {
	startup                      time.Duration
	measured, simulated, ifStock figures
}

func main() {
	c := kit.ConnectProgram().Install()
	c.ScaleActivators(activators)
	// Every fourth request, so that both Services' pods fit the node.
	arrivals := kit.Conv(5*time.Minute, length, 4)
	var stock, buffered comparison
	var both sync.WaitGroup
	// With inheritance off Headroom decides as stock does, so the two can run side by side.
	both.Go(func() { stock = compare(c.Space(), arrivals, kit.Settings{"inherit-scale": "false"}) })
	both.Go(func() { buffered = compare(c.Space(), arrivals, kit.Settings{"scale-buffer": "1"}) })
	both.Wait()

	fmt.Println("| | Start-up | Cluster: waited | pods | Foretold: waited | pods |\n| --- | ---: | ---: | ---: | ---: | ---: |")
	var missed []string
	row := func(name string, startup time.Duration, measured, foretold figures) {
		if fmt.Printf("| %s | %.0f s | %v | %v |\n", name, startup.Seconds(), measured, foretold); !foretold.near(measured) {
			missed = append(missed, name)
		}
	}
	row("Stock, by the simulator", stock.startup, stock.measured, stock.simulated)
	row("`scale-buffer: 1`, by the simulator", buffered.startup, buffered.measured, buffered.simulated)
	row("Stock, by `explain` of the other Service", buffered.startup, stock.measured, buffered.ifStock)
	if missed != nil {
		c.Fatalf("The waiting is not within a factor of 1.5 or 0.3 points, or the pods not within 10%%: %q", missed)
	}
}

func compare(s *kit.Space, arrivals []kit.Arrival, set kit.Settings) (c comparison) {
	defer s.Delete()
	s.AtRandom, set = true, set.With(kit.Settings{"min-scale": minScale, "window": "60s", "scale-buffer-wait-time": noticeable.String()})
	template := kit.Sleeper(10*time.Second, set)
	// With the default period, the kubelet rounds a start-up up to the next 10 s.
	template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		PeriodSeconds: 1, TimeoutSeconds: 10, FailureThreshold: 30, // A busy node must not make pods unready.
		ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{}},
	}
	s.AwaitServing(s.Deploy(template))

	start, load, last := time.Now(), s.Replay(kit.Name, arrivals), arrivals[len(arrivals)-1].At
	before, after := decisionAt(s, start.Add(warmup)), decisionAt(s, start.Add(last))
	c.startup = time.Duration(after.Profile.StartupSeconds * float64(time.Second))
	between := func(before, after explanation.Gain) figures {
		return figures{
			100 * (after.Waits.Waited - before.Waits.Waited) / (after.Waits.Requests - before.Waits.Requests),
			(after.Cost.PodHours - before.Cost.PodHours) / (last - warmup).Hours(),
		}
	}
	results := load.Wait().Since(start.Add(warmup))
	waited := results.Where(func(r kit.Result) bool { return r.Err != nil || r.Took > r.Work+noticeable })
	c.measured = figures{100 * float64(len(waited)) / float64(len(results)), between(before.Gain, after.Gain).pods}
	c.ifStock = between(before.IfStock.Gain, after.IfStock.Gain)

	var requests []simulator.Request
	for _, a := range arrivals {
		requests = append(requests, simulator.Request{Arrival: a.At.Seconds(), Duration: a.Work.Seconds()})
	}
	result := kit.Must(simulator.Run(requests, simulator.Options{
		Startup: c.startup, Activators: activators, Concurrency: 1, Warmup: warmup, Settings: set, Stock: set["scale-buffer"] == "",
	}))
	c.simulated = figures{result.WaitedPercent, result.MeanPods}
	return c
}

// decisionAt waits for a time, and then asks headroom explain.
func decisionAt(s *kit.Space, at time.Time) *explanation.Decision {
	time.Sleep(time.Until(at))
	var service explain.Service
	s.Check(json.Unmarshal(kit.Must(exec.Command("bin/headroom", "explain", kit.Name, "-n", s.Namespace, "-o", "json").Output()), &service))
	return service.Revisions[0].Decision
}
