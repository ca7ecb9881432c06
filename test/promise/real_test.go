//go:build e2e

package promise

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/test/internal/kit"
	"github.com/headroom/headroom/test/internal/scenario"
	"github.com/headroom/headroom/test/internal/virtual"
)

// figures are what the model must get right, for the last Service of a story.
type figures struct{ waited, peakPods int }

// modelRuns is how many seeds the model's figures are the median of. A seed sets where
// in the second reports and ticks fall, which on the cluster is chance, and changes a panic's size.
const modelRuns = 5

// TestTheModelIsTrue plays the same stories on the real cluster and on the virtual one. Nothing else should run on the machine.
func TestTheModelIsTrue(t *testing.T) {
	rows := "\n| Scenario | Autoscaler | Waited: cluster | model | Most pods: cluster | model |\n| --- | --- | ---: | ---: | ---: | ---: |"
	defer func() { t.Log(rows) }()
	kit.Connect(t).ScaleActivators(1) // As these stories have it.
	for _, autoscaler := range []string{"stock", "Headroom"} {
		if c := kit.Connect(t); autoscaler == "stock" {
			c.SetImage(kit.Stock)
		} else {
			c.Install()
		}
		for _, name := range []string{
			"a rollback 12 s after a rollout", "an idle buffer holds the GPUs that a neighbour needs", "the demo's burst", "the demo's rollout",
		} {
			t.Run(autoscaler+"/"+name, func(t *testing.T) {
				s := repeatable(named[name])
				modelled, measured := playInModel(t, s, autoscaler), playOnCluster(kit.Connect(t), s)
				rows += fmt.Sprintf("\n| %s | %s | %d | %d | %d | %d |", name, autoscaler, measured.waited, modelled.waited, measured.peakPods, modelled.peakPods)
				if !near(modelled.waited, measured.waited) || !near(modelled.peakPods, measured.peakPods) {
					t.Errorf("The cluster has %+v, and the model %+v", measured, modelled)
				}
			})
		}
	}
}

// repeatable takes from a story what would make two runs on the cluster differ by more than the model may.
func repeatable(s scenario.Scenario) scenario.Scenario {
	s.Services = slices.Clone(s.Services)
	for i, service := range s.Services {
		// Stock's overshoot would ask for over 100 pods, which two cores cannot start.
		settings := scenario.Settings{"max-scale": cmp.Or(service.Settings["max-scale"], "20")}
		if service.Window() <= 10*time.Second {
			// A panic window of one second is empty if the tick comes before that second's report, which is chance.
			settings["panic-window-percentage"] = "40"
		}
		s.Services[i].Template = service.With(scenario.Template{Settings: settings})
	}
	return s
}

// near is within a quarter, or within 2.
func near(modelled, measured int) bool {
	return max(modelled-measured, measured-modelled) <= max(measured/4, 2)
}

func playInModel(t *testing.T, s scenario.Scenario, autoscaler string) figures {
	var waited, peaks []int
	for s.Seed = 0; s.Seed < modelRuns; s.Seed++ {
		trial := virtual.Play(t, s)
		history := map[string]*scenario.Outcome{"stock": trial.Stock, "Headroom": trial.Headroom}[autoscaler].Services[s.Services[len(s.Services)-1].Name]
		var peak int32
		for _, revision := range history.Revisions {
			_, most := revision.Asked(0, s.Length)
			peak = max(peak, most)
		}
		waited, peaks = append(waited, history.WaitedOver(scenario.Noticeable)), append(peaks, int(peak))
	}
	slices.Sort(waited)
	slices.Sort(peaks)
	return figures{waited[modelRuns/2], peaks[modelRuns/2]}
}

// playOnCluster knows Services named app, GPUs on one node, deploys, splits and load.
func playOnCluster(c *kit.Cluster, s scenario.Scenario) figures {
	// Pods that an earlier story left would hold GPUs, and take the node's time as they end.
	c.Eventually(kit.Patience, func() error {
		return kit.Equal("pods", len(kit.Must(kube.List[corev1.Pod](c.Context(), c.Kube.CoreV1().Pods(""), serving.RevisionLabelKey))), 0)
	})
	for _, gpus := range s.Cluster.GPUs {
		c.Offer(scenario.GPU, gpus)
	}
	spaces, services, steady := map[string]*kit.Space{}, map[string]scenario.Service{}, map[string]*kit.Load{}
	for _, service := range s.Services {
		space := c.Space()
		spaces[service.Name], services[service.Name] = space, service
		space.AwaitServing(space.Deploy(service.Primed().Spec(kit.Image("sleeper"))))
	}
	for _, service := range s.Services {
		if service.PerSecond > 0 {
			steady[service.Name] = spaces[service.Name].Load(kit.Name, service.PerSecond, service.Work)
		}
	}
	time.Sleep(s.Prelude().Primed)
	for _, service := range s.Services {
		if load := steady[service.Name]; load != nil {
			c.Eventually(kit.Patience, func() error { return load.CalmFor(service.Window()) })
		}
		spaces[service.Name].Set(service.RevisionName(1), kit.Settings{"min-scale": cmp.Or(service.Settings["min-scale"], kit.Unset)})
	}
	time.Sleep(s.Prelude().Unprimed)

	start, last := time.Now(), s.Services[len(s.Services)-1]
	var load *kit.Load
	for _, service := range s.Services {
		if before := steady[service.Name]; before != nil {
			go before.Stop()
		}
		var arrivals []kit.Arrival
		next := s.Arrivals(service, 0)
		for a := next(); a.At < s.Length; a = next() {
			arrivals = append(arrivals, kit.Arrival{At: a.At, Work: a.Work})
		}
		load = spaces[service.Name].Replay(kit.Name, arrivals)
	}
	for _, event := range s.Story {
		time.Sleep(time.Until(start.Add(event.At)))
		space, service := spaces[event.Target()], services[event.Target()]
		switch action := event.Action.(type) {
		case scenario.Deploy:
			space.Deploy(service.With(action.With).Spec(kit.Image("sleeper")))
		case scenario.Split:
			space.Split(action.Targets(service)...)
		case scenario.SetLoad: // It is in the arrivals.
		default:
			c.Fatalf("The real cluster cannot play %q", action)
		}
	}
	time.Sleep(time.Until(start.Add(s.Length)))

	var f figures
	for i := range s.Templates(last) {
		f.peakPods = max(f.peakPods, int(spaces[last.Name].MostAsked(last.RevisionName(i+1), start)))
	}
	f.waited = len(load.Wait().Delayed())
	return f
}
