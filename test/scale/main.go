// Command scale measures what the stock autoscaler and Headroom cost with many Revisions, most of them idle.
// Both run as processes against the real API server of hack/cluster.sh --api-only.
package main

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/test/internal/kit"
)

const (
	stock, headroom = "bin/knative/autoscaler", "bin/images/autoscaler"
	wokenAtOnce     = 200
	// warmUp lets an autoscaler's start pass before the steady state is measured.
	warmUp = 30 * time.Second
)

var (
	namespaces = flag.Int("namespaces", 10, "how many namespaces the Revisions are spread over")
	steady     = flag.Duration("steady", time.Minute, "how long the steady state is measured")
	largest    = flag.Bool("largest", false, "measure only 3,000 Revisions")
	overview   = flag.Bool("explain", false, "measure only headroom explain -A, on 1,000 Services")
	profiles   = flag.String("profiles", "", "a folder for CPU and heap profiles, which are taken after the steady state")
)

type cost struct {
	cores, mebibytes, peakMebibytes, writesAMinute float64
	wakeOne, wakeMany                              time.Duration
}

func main() {
	flag.Parse()
	c := kit.ConnectProgram()
	if *namespaces < 1 || *steady <= 0 {
		c.Fatalf("-namespaces and -steady must be positive")
	}
	if *profiles != "" {
		c.Check(os.MkdirAll(*profiles, 0o750))
		c.Configure("config-observability", map[string]any{"runtime-profiling": "enabled"})
	}
	go serveQueueProxies(c)
	f := newFleet(c, *namespaces)
	if *overview {
		f.timeOverview(1000)
		return
	}

	table := "| Revisions | Autoscaler | CPU, millicores | Memory, MiB | Peak | Writes a minute | Waking one | Waking 200 |\n" +
		"| ---: | --- | ---: | ---: | ---: | ---: | ---: | ---: |\n"
	for _, size := range slices.DeleteFunc([]int{300, 3000}, func(size int) bool { return *largest && size < 3000 }) {
		c.Logf("Making %d Revisions", size)
		f.growTo(size)
		// The first autoscaler has a Metric to write for each, which would take stock ten minutes.
		first := f.start(headroom)
		f.awaitQuiet(10 * time.Second)
		first.stop()
		for _, a := range []struct{ name, binary string }{{"Stock", stock}, {"Headroom", headroom}} {
			m := f.measure(a.name, a.binary)
			row := fmt.Sprintf("| %d | %s | %.0f | %.0f | %.0f | %.0f | %.1f ms | %.1f s |", size, a.name,
				1000*m.cores, m.mebibytes, m.peakMebibytes, m.writesAMinute, 1000*m.wakeOne.Seconds(), m.wakeMany.Seconds())
			c.Logf("%s", row)
			table += row + "\n"
		}
	}
	fmt.Print("\n", table)
}

func (f *fleet) measure(name, binary string) (m cost) {
	p := f.start(binary)
	f.awaitQuiet(warmUp)

	writes, cpu := f.writes(), kit.Must(p.proc.Stat()).CPUTime()
	time.Sleep(*steady)
	m.cores = (kit.Must(p.proc.Stat()).CPUTime() - cpu) / steady.Seconds()
	status := kit.Must(p.proc.NewStatus())
	m.mebibytes, m.peakMebibytes = float64(status.VmRSS)/(1<<20), float64(status.VmHWM)/(1<<20)
	m.writesAMinute = float64(f.writes()-writes) / steady.Minutes()
	if *profiles != "" {
		f.profile(name, "cpu", "profile?seconds=30")
		f.profile(name, "heap", "heap?gc=1")
	}

	singles, many := f.where(prompt), f.where(func(i int) bool { return !busy(i) && !prompt(i) })[:wokenAtOnce]
	var times []time.Duration
	for _, i := range singles {
		times = append(times, p.wake(i))
		time.Sleep(500 * time.Millisecond) // Stock's client must not run into its rate limit.
	}
	slices.Sort(times)
	time.Sleep(2 * time.Second)
	m.wakeOne, m.wakeMany = times[len(times)/2], p.wake(many...)

	p.stop()
	each(slices.Concat(singles, many), f.putToSleep)
	return m
}

// wake returns the time from a first request's stat for each Revision until the last of their Deployments is scaled up.
func (p *process) wake(revisions ...int) time.Duration {
	deployments := p.Kube.AppsV1().Deployments("")
	version := kit.Must(deployments.List(p.Context(), metav1.ListOptions{Limit: 1})).ResourceVersion
	patience := int64(kit.Patience.Seconds())
	changes := kit.Must(deployments.Watch(p.Context(), metav1.ListOptions{ResourceVersion: version, TimeoutSeconds: &patience}))
	defer changes.Stop()
	asleep := sets.New[types.NamespacedName]()
	for _, i := range revisions {
		asleep.Insert(p.key(i))
	}
	start := time.Now()
	p.report(1, revisions...)
	for change := range changes.ResultChan() {
		if d, ok := change.Object.(*appsv1.Deployment); ok && *d.Spec.Replicas > 0 {
			asleep.Delete(types.NamespacedName{Namespace: d.Namespace, Name: d.Labels[serving.RevisionLabelKey]})
		}
		if len(asleep) == 0 {
			return time.Since(start)
		}
	}
	p.Fatalf("%d Revisions did not wake", len(asleep))
	return 0
}

func (f *fleet) profile(name, kind, path string) {
	response, err := http.Get("http://127.0.0.1:8008/debug/pprof/" + path)
	f.Check(err)
	defer response.Body.Close()
	f.Check(os.WriteFile(filepath.Join(*profiles, fmt.Sprintf("%s-%d-%s.pprof", name, f.size, kind)), kit.Must(io.ReadAll(response.Body)), 0o644))
}
