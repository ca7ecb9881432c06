// Command demo shows Headroom beside stock Knative on the test cluster. Run it with make demo.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/headroom/headroom/test/internal/kit"
)

func main() {
	only := flag.String("only", "", "show one part: rollout, burst, jobs or fibers")
	runs := flag.Int("runs", 1, "how often each autoscaler makes the rollout")
	flag.Parse()
	c := kit.ConnectProgram()
	switch *only {
	case "":
		rollout(c, *runs)
		burst(c)
		jobs(c)
		fibers(c)
	case "rollout":
		rollout(c, *runs)
	case "burst":
		burst(c.Install())
	case "jobs":
		jobs(c)
	case "fibers":
		fibers(c.Install())
	default:
		c.Fatalf("-only must be rollout, burst, jobs or fibers")
	}
}

func table(rows ...string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprint(w, "\n        ", row)
	}
	_ = w.Flush()
	fmt.Print("\n\n")
}

func delays(r kit.Results) string {
	return fmt.Sprintf("%d of %d\t%d\t%.2f s", len(r.Delayed()), len(r), len(r.Failed()), r.P99().Seconds())
}

// every reports progress until the returned function is called.
func every(period time.Duration, report func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(period):
				report()
			}
		}
	}()
	return func() { done <- struct{}{} }
}

func rollout(c *kit.Cluster, runs int) {
	c.Logf("1 of 4: a rollout under 10 requests a second, of 1 s each, with pods that take 5 s to start")
	run := func() string {
		s := c.Space()
		defer s.Delete()
		defer every(20*time.Second, func() {
			first, second := s.State(kit.Name+"-00001"), s.State(kit.Name+"-00002")
			c.Logf("  ready of asked for: old %d of %d, new %d of %d", first.Pods, first.Asked, second.Pods, second.Asked)
		})()
		r := s.ReferenceRollout(time.Minute, nil)
		c.Logf("%v; it asked for up to %d pods", r.Results, r.MostAsked)
		return fmt.Sprintf("%s\t%d", delays(r.Results), r.MostAsked)
	}
	c.Logf("With stock Knative")
	rows := []string{"\tDelayed\tFailed\tp99\tMost pods asked for"}
	for range runs {
		rows = append(rows, "Stock\t"+run())
	}
	c.Logf("Swapping the autoscaler's image for Headroom's")
	c.Install()
	for range runs {
		rows = append(rows, "Headroom\t"+run())
	}
	table(rows...)
}

func burst(c *kit.Cluster) {
	c.Logf("2 of 4: a burst from 2 requests a second to 8, without a buffer and with scale-buffer: 8")
	rows, loads := []string{"\tDelayed\tFailed\tp99"}, []*kit.Load{}
	names, spaces := []string{"0", "8"}, []*kit.Space{c.Space(), c.Space()}
	for i, s := range spaces {
		revision, load := s.Busy(kit.Sleeper(5*time.Second, kit.Settings{"scale-buffer": names[i]}), []int32{3, 11}[i], 2)
		loads = append(loads, load)
		c.Logf("  scale-buffer %s: %d pods are ready", names[i], s.State(revision).Pods)
	}
	start := time.Now()
	for _, load := range loads {
		load.SetRate(8)
	}
	time.Sleep(20 * time.Second)
	for i, load := range loads {
		rows = append(rows, fmt.Sprintf("scale-buffer: %s\t%s", names[i], delays(load.Stop().Between(start, 20*time.Second))))
		spaces[i].Delete()
	}
	table(rows...)
}

func jobs(c *kit.Cluster) {
	c.Logf("3 of 4: jobs of 2 to 40 s, one in 3 s at random, behind %d activators; each autoscaler takes 7 minutes", c.Activators())
	type variant struct {
		name string
		set  kit.Settings
	}
	sideBySide := func(variants ...variant) []string {
		rows := make([]string, len(variants))
		var finished sync.WaitGroup
		for i, v := range variants {
			finished.Go(func() {
				s := c.Space()
				defer s.Delete()
				defer every(time.Minute, func() { c.Logf("  %s: %d pods are ready", v.name, s.State(kit.Name+"-00001").Pods) })()
				j := s.ReferenceJobs(v.set)
				rows[i] = fmt.Sprintf("%s\t%d of %d\t%d\t%.1f", v.name, len(j.Results.Waited(time.Second)), len(j.Results), len(j.Results.Failed()), j.MeanPods)
			})
		}
		finished.Wait()
		return rows
	}
	c.SetImage(kit.Stock)
	// A lower utilisation is how stock gets as many pods as the buffer gives.
	stock := sideBySide(variant{"Stock", nil}, variant{"Stock, utilisation 50%", kit.Settings{"target-utilization-percentage": "50"}})
	c.Install()
	buffer := kit.Settings{"scale-buffer": "4"}
	headroom := sideBySide(variant{"scale-buffer: 4, one-queue: false", buffer.With(kit.Settings{"one-queue": "false"})}, variant{"scale-buffer: 4", buffer})
	table(slices.Concat([]string{"\tWaited over 1 s\tFailed\tMean pods"}, stock, headroom)...)
}

func fibers(c *kit.Cluster) {
	c.Logf("4 of 4: grants follow 2 minutes of Azure's conv trace (CC BY 4.0), served from stand-in homes of 20 fibers")
	s := c.Space().AllowFibers()
	revision := s.Deploy(kit.Gateway(kit.Settings{"fibers-per-home": "20", "scale-buffer": "15", "window": "20s"}))
	s.AwaitServing(revision)
	s.Eventually(kit.Patience, s.HasHomes(revision, 1))
	stop := every(10*time.Second, func() {
		pool := s.Pool(revision)
		c.Logf("  fibers wanted %3d, ready %3d; CapacityGrants %d", pool.Spec.Fibers, pool.Status.ReadyFibers, len(s.Grants(revision)))
	})
	results := s.Replay(kit.Name, kit.Conv(0, 2*time.Minute, 1)).Wait()
	c.Logf("The trace has ended; the homes drain")
	s.Eventually(kit.Patience, s.HasHomes(revision, 1))
	stop()
	table("\tDelayed\tFailed\tp99", "Fibers\t"+delays(results))
}
