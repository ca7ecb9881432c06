// Command carry measures what one of Knative's activators can carry. Run it with make carry.
// It reads the counters of the activator's process, on which a busy machine has little effect.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

const (
	length = 40 * time.Second
	// slots is the largest containerConcurrency that Knative allows by default.
	slots = 1000
	mib   = 1 << 20
)

// trial is a load of evenly spaced requests. If they are to queue, one long request takes the only slot first.
type trial struct {
	perSecond int
	work      time.Duration
	queued    bool
}

func (t trial) arrivals() (all []kit.Arrival) {
	if t.queued {
		all = append(all, kit.Arrival{Work: length})
	}
	for at := time.Second; at < length; at += time.Second / time.Duration(t.perSecond) {
		all = append(all, kit.Arrival{At: at, Work: t.work})
	}
	return all
}

func main() {
	c := kit.ConnectProgram()
	c.Check(kit.Equal("the number of activators", c.Activators(), 1))
	running, queued := serve(c, slots, 4), serve(c, 1, 1)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "Requests a second\tMost in flight\tFailed\tCPU a request\tCores\tMemory at first\tAt most\tFor each in flight")
	// The activator collects garbage only when its heap has grown sixfold, so memory depends on the rate too.
	for _, t := range []trial{
		{perSecond: 250, work: 10 * time.Millisecond},
		{perSecond: 500, work: 10 * time.Millisecond},
		{perSecond: 500, work: 2 * time.Second},
		{perSecond: 500, work: 4 * time.Second},
		{perSecond: 100, work: 30 * time.Second},
		{perSecond: 75, queued: true},
	} {
		s := running
		if t.queued {
			s = queued
		}
		_, _ = fmt.Fprintln(table, measure(s, t))
	}
	c.Check(table.Flush())
	limits := activator(c).Spec.Containers[0].Resources.Limits
	fmt.Printf("The limits in Knative's manifest are cpu: %v and memory: %v.\n", limits.Cpu(), limits.Memory())
}

// serve deploys a fixed number of pods, with the activator always in their path.
func serve(c *kit.Cluster, concurrency int64, pods int) *kit.Space {
	s, scale := c.Space(), fmt.Sprint(pods)
	template := kit.Sleeper(0, kit.Settings{"min-scale": scale, "max-scale": scale, "target-burst-capacity": "-1"})
	template.Spec.ContainerConcurrency = &concurrency
	s.AwaitServing(s.Deploy(template))
	return s
}

// measure uses a new activator, since a used one keeps its memory.
func measure(s *kit.Space, t trial) string {
	s.Kubectl("-n", kit.System, "rollout", "restart", "deployment/activator")
	s.Kubectl("-n", kit.System, "rollout", "status", "deployment/activator")
	time.Sleep(3 * time.Second) // For the ingress to hear of it.
	s.Check(s.Get(s.Context(), kit.Name, 0).Err)
	process := processOf(s.Cluster, activator(s.Cluster))
	before := kit.Must(process.Stat())
	results := s.Replay(kit.Name, t.arrivals()).Wait()
	s.Logf("%d a second, of %v: %v", t.perSecond, t.work, results)

	inFlight, state := mostInFlight(results), "running"
	if t.queued {
		state = "queued"
	}
	row := fmt.Sprintf("%d\t%d %s\t%d of %d\t", t.perSecond, inFlight, state, len(results.Failed()), len(results))
	after, err := process.Stat()
	if err != nil {
		return row + "It died: " + s.Kubectl("-n", kit.System, "get", "pod", activator(s.Cluster).Name, "-o", "jsonpath={..terminated.reason}")
	}
	cpu := (after.CPUTime() - before.CPUTime()) / float64(len(results))
	first, peak := float64(before.ResidentMemory()), float64(kit.Must(process.NewStatus()).VmHWM)
	return row + fmt.Sprintf("%.2f ms\t%.2f\t%.0f MiB\t%.0f MiB\t%.0f KiB",
		1000*cpu, cpu*float64(t.perSecond), first/mib, peak/mib, (peak-first)/1024/float64(inFlight))
}

func activator(c *kit.Cluster) corev1.Pod {
	pods := kit.Must(c.Kube.CoreV1().Pods(kit.System).List(c.Context(), metav1.ListOptions{LabelSelector: "app=activator"})).Items
	return pods[slices.IndexFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp == nil })]
}

// processOf finds a Pod's program by its cgroup. Only the node backend runs this command where it can see it.
func processOf(c *kit.Cluster, pod corev1.Pod) procfs.Proc {
	_, container, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	for _, process := range kit.Must(procfs.AllProcs()) {
		if groups, _ := process.Cgroups(); slices.ContainsFunc(groups, func(g procfs.Cgroup) bool { return strings.Contains(g.Path, container) }) {
			return process
		}
	}
	c.Fatalf("No process belongs to %s", pod.Name)
	return procfs.Proc{}
}

func mostInFlight(results kit.Results) (most int) {
	var starts, ends []time.Time
	for _, r := range results {
		starts, ends = append(starts, r.Sent), append(ends, r.Sent.Add(r.Took))
	}
	slices.SortFunc(starts, time.Time.Compare)
	slices.SortFunc(ends, time.Time.Compare)
	for i, start := range starts {
		ended, _ := slices.BinarySearchFunc(ends, start, time.Time.Compare)
		most = max(most, i+1-ended)
	}
	return most
}
