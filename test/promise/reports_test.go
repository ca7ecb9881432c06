package promise

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
	"github.com/headroom/headroom/test/internal/virtual"
)

// sizes returns the replica counts of a Service's first Revision from time 0 on, in their order.
func sizes(h *History, until time.Duration) (all []int32) {
	for _, m := range h.Revisions[0].Between(0, until) {
		all = append(all, m.Asked)
	}
	return slices.Compact(all)
}

// report makes a named scenario of one that users have reported in knative/serving. Stock must show the fault, and Headroom must not.
func report(name string, s Scenario, fault func(*History) error) {
	s.Expect = func(t Trial) error {
		if fault(t.Stock.Services[app]) == nil {
			return errors.New("stock does not show the fault")
		}
		return fault(t.Headroom.Services[app])
	}
	named[name], reported = s, append(reported, name)
}

var reported []string

func faultIf(wrong bool, format string, args ...any) error {
	if wrong {
		return fmt.Errorf(format, args...)
	}
	return nil
}

func anyWaits(h *History) error {
	return faultIf(h.WaitedOver(Noticeable) > 0, "%d of %d requests wait or fail", h.WaitedOver(Noticeable), len(h.Requests))
}

func oneRequest(t, work time.Duration) []Event {
	return []Event{at(t-second, SetLoad{On: app, Load: Load{PerSecond: 1, Work: work}}), at(t+second/2, SetLoad{On: app})}
}

func init() {
	service := func(t Template, load Load) []Service {
		t.Startup = max(t.Startup, 3*second)
		return []Service{{Name: app, Template: t, Load: load}}
	}
	fresh := func(t Template) []Service {
		services := service(t, Load{})
		services[0].From = second
		return services
	}

	for name, pods := range map[string]int32{"#14017: activation-scale holds on the way down": 2, "#14017: a larger activation-scale": 5} {
		report(name, Scenario{
			Services: fresh(Template{Concurrency: 10, Settings: Settings{"activation-scale": fmt.Sprint(pods), "initial-scale": fmt.Sprint(pods)}}),
			Story:    slices.Concat(oneRequest(30*second, second), oneRequest(4*minute, second)), Length: 7 * minute,
		}, func(h *History) error {
			return faultIf(!slices.Equal(sizes(h, Never), []int32{0, pods, 0, pods, 0}), "its sizes are %v", sizes(h, Never))
		})
	}

	for _, flaw := range []Flaw{Crashes, NeverStarts, MissingVolume} {
		report("#16223: a Revision "+string(flaw)+" is tried again", Scenario{
			Services: fresh(Template{Flaw: flaw, ProgressDeadline: 30 * second, Settings: Settings{"min-scale": "1"}}),
			Story:    []Event{at(8*minute, Cure{On: app, Revision: 1})}, Length: 14 * minute,
		}, func(h *History) error {
			var pauses []time.Duration
			v1 := h.Revisions[0]
			for start := 10 * second; start != Never; {
				end := v1.First(start, func(s State) bool { return s.Asked == 0 })
				if start = v1.First(end, func(s State) bool { return s.Asked > 0 }); start != Never {
					pauses = append(pauses, start-end)
				}
			}
			return faultIf(v1.RoutedAt() == Never || len(pauses) < 3 || pauses[0] < 25*second || pauses[2] < 2*pauses[0], "it is routed at %v, after pauses of %v", v1.RoutedAt(), pauses)
		})
	}
	named["#16223: one that is tried again is sized for its traffic"] = Scenario{
		Services: service(Template{ProgressDeadline: minute, Settings: Settings{"min-scale": "1"}}, steady(5)),
		Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: Crashes}}), at(100*second, Cure{On: app, Revision: 2})}, Length: 4 * minute,
		Expect: func(t Trial) error {
			return errors.Join(noneWaits(t), faultIf(t.Headroom.Services[app].Revisions[1].RoutedAt() > t.Length, "v2 is not routed"))
		},
	}
	named["#16223: a floor that fills the quota makes room for the retry"] = Scenario{
		Cluster:  Cluster{Quotas: map[string]int{"shop": 3}},
		Services: service(Template{ProgressDeadline: 30 * second, Settings: Settings{"service-min-scale": "4"}}, Load{}),
		Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: Crashes}}), at(80*second, Cure{On: app, Revision: 2})}, Length: 4 * minute,
		Expect: func(t Trial) error {
			return faultIf(t.Headroom.Services[app].Revisions[1].RoutedAt() > t.Length, "v2 is not routed")
		},
	}
	named["#16223: only the Revision that a Route wants is tried again"] = Scenario{
		Services: service(Template{ProgressDeadline: 30 * second, Settings: Settings{"min-scale": "1"}}, steady(1)),
		Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: Crashes}}), at(70*second, Deploy{On: app})}, Length: 5 * minute,
		Expect: func(t Trial) error {
			_, most := t.Headroom.Services[app].Revisions[1].Asked(95*second, Never)
			return faultIf(most > 0, "v2 asks for %d pods", most)
		},
	}

	for name, buffer := range map[string]string{"#10355: scale-down-delay holds for initial-scale": "0", "#10355: with auto too": "auto"} {
		report(name, Scenario{
			Services: fresh(Template{Settings: Settings{"initial-scale": "3", "scale-down-delay": "2m", "scale-buffer": buffer}}), Length: 5 * minute,
		}, func(h *History) error {
			ready := h.Revisions[0].RoutedAt()
			kept := h.Revisions[0].First(ready, func(s State) bool { return s.Asked < 3 }) - ready
			return faultIf(kept < 118*second || kept > 130*second, "it keeps 3 pods for %v", kept)
		})
	}

	for name, c := range map[string]struct {
		before, after string
		kept          bool
	}{"#15619: scale-down-delay is set on a running Revision": {"0s", "3m", true}, "#15619: it is taken off": {"3m", "0s", false}} {
		report(name, Scenario{
			Services: service(Template{Settings: Settings{"window": "10s", "scale-down-delay": c.before}}, steady(4)),
			Story:    []Event{at(0, Edit{On: app, Revision: 1, Settings: Settings{"scale-down-delay": c.after}}), at(20*second, SetLoad{On: app, Load: steady(0.5)})},
			Length:   5 * minute,
		}, func(h *History) error {
			v1 := h.Revisions[0]
			return faultIf(v1.At(3*minute).Asked == 6 != c.kept || v1.At(4*minute).Asked == 6, "it has %d pods after 3 minutes, and %d after 4", v1.At(3*minute).Asked, v1.At(4*minute).Asked)
		})
	}

	for name, settings := range map[string]Settings{
		"#15861: pods fail their probe while they work": {"scale-buffer": "1"},
		"#15861: with a short window":                   {"scale-buffer": "1", "window": "6s", "target-utilization-percentage": "100"},
		"#15861: past the activator":                    {"scale-buffer": "1", "target-burst-capacity": "0"},
	} {
		report(name, Scenario{
			Services: service(Template{UnreadyWhileBusy: true, Settings: settings}, Load{}),
			Story:    []Event{at(0, SetLoad{On: app, Load: Load{PerSecond: 1.0 / 15, Work: 70 * second}}), at(10*minute, SetLoad{On: app})}, Length: 12 * minute,
		}, anyWaits)
	}

	report("#10765: the only pod stays unready", Scenario{
		Services: service(Template{Concurrency: Unlimited, Timeout: 30 * second}, steady(1)), Story: []Event{at(0, StickPod{On: app})}, Length: 3 * minute,
	}, func(h *History) error {
		last := h.Revisions[0].At(3 * minute)
		return faultIf(h.Failed() > 0 || last.Asked != 1 || last.ReadyPods != 1, "%d requests fail, and it ends with %v", h.Failed(), last)
	})
	report("#10765: it has long been unready when a request comes", Scenario{
		Services: service(Template{Concurrency: Unlimited, Timeout: 30 * second, Settings: Settings{"min-scale": "1"}}, Load{}),
		Story:    slices.Concat([]Event{at(0, StickPod{On: app})}, oneRequest(2*minute, second)), Length: 3 * minute,
	}, func(h *History) error { return faultIf(h.Failed() > 0, "the request fails") })

	report("#10327: min-scale is set at zero after a restart", Scenario{
		Services: service(Template{}, Load{}), Length: 2 * minute,
		Story: []Event{at(0, Restart{Down: 5 * second}), at(minute, Edit{On: app, Revision: 1, Settings: Settings{"min-scale": "2"}})},
	}, func(h *History) error {
		return faultIf(h.Revisions[0].At(70*second).ReadyPods != 2, "it has %v", h.Revisions[0].At(70*second))
	})
	report("#10327: max-scale is lowered after a restart without metrics", Scenario{
		Services: service(Template{}, steady(4)), Length: 3 * minute,
		Story: []Event{
			at(0, LoseMetrics{For: 2 * minute}), at(0, Restart{Down: 5 * second}), at(minute, Edit{On: app, Revision: 1, Settings: Settings{"max-scale": "5"}}),
		},
	}, func(h *History) error {
		return faultIf(h.Revisions[0].At(70*second).Asked != 5, "it has %v", h.Revisions[0].At(70*second))
	})

	report("#7350: a long request keeps its pod under the metric rps", Scenario{
		Services: service(Template{Settings: Settings{"metric": "rps", "window": "10s"}}, Load{}), Story: oneRequest(10*second, 100*second), Length: 3 * minute,
	}, func(h *History) error {
		gone := h.Revisions[0].First(12*second, func(s State) bool { return s.Asked == 0 })
		return faultIf(gone < 110*second || gone > 3*minute, "its pod goes at %v", gone)
	})

	report("#12765: random arrivals just below one pod's target", Scenario{Services: service(hovering, hoveringLoad), Length: 110 * second, Seed: 1}, flaps)

	// The oldest pods take three short requests, and the newest three long ones. The neighbour needs the GPUs of those that go.
	const batch = "lab/batch"
	var jobs []Event
	for i, work := range []time.Duration{20 * second, 20 * second, 20 * second, 5 * minute, 5 * minute, 5 * minute} {
		jobs = append(jobs, at(time.Duration(i)*2*second, SetLoad{On: batch, Load: Load{PerSecond: 1, Work: work}}), at(time.Duration(i)*2*second+1500*time.Millisecond, SetLoad{On: batch}))
	}
	report("#13075: idle pods go first without a buffer", Scenario{
		Cluster: Cluster{GPUs: []int{6}},
		Services: []Service{
			{Name: app, From: 3 * minute, Template: Template{Startup: 3 * second, GPUs: 1, Settings: Settings{"min-scale": "3"}}},
			{Name: batch, Template: Template{Startup: 3 * second, GPUs: 1, Timeout: 10 * minute, Settings: Settings{"min-scale": "6", "target-utilization-percentage": "100"}}},
		},
		Story:  append(jobs, at(2*minute, Edit{On: batch, Revision: 1, Settings: Settings{"min-scale": "0"}})),
		Length: 6 * minute,
	}, func(h *History) error {
		return faultIf(h.Revisions[0].At(200*second).ReadyPods != 3, "the neighbour has %v", h.Revisions[0].At(200*second))
	})
}

var (
	hovering     = Template{Startup: 3 * second, Concurrency: 10, Settings: Settings{"window": "10s", "panic-window-percentage": "60"}}
	hoveringLoad = random(0.96*7, second)
)

func flaps(h *History) error {
	all := sizes(h, 110*second)
	return faultIf(len(all) > 3, "its sizes are %v", all)
}

func TestALoadNearTheTargetDoesNotFlap(t *testing.T) {
	onlyFigures(t)
	const runs = 20
	var ours, stock []int
	for seed := range uint64(runs) {
		trial := virtual.PlayModes(t, Scenario{Services: []Service{{Name: app, Template: hovering, Load: hoveringLoad}}, Length: 110 * second, Seed: *firstSeed + seed}, "active")[0]
		ours, stock = append(ours, len(sizes(trial.Headroom.Services[app], trial.Length))-1), append(stock, len(sizes(trial.Stock.Services[app], trial.Length))-1)
	}
	slices.Sort(ours)
	slices.Sort(stock)
	if t.Logf("Changes in 110 s: stock %v, Headroom %v", stock, ours); ours[runs*9/10-1] > 2 {
		t.Error("More than a tenth of the runs have over 2")
	}
}

func TestOffMendsNothing(t *testing.T) {
	for _, name := range reported {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := named[name]
			s.Services, s.Expect = slices.Clone(s.Services), nil
			for i, service := range s.Services {
				s.Services[i].Template = service.With(Template{Flaw: service.Flaw, Settings: Settings{"inherit-scale": "false", "scale-buffer": ""}})
			}
			if !s.Off() {
				t.Fatal("It is not off")
			}
			for _, trial := range virtual.PlayModes(t, s, "active", "observe") {
				for _, v := range trial.Violations() {
					if v.Check == OffIsOff {
						t.Errorf("%v: %v", trial.Cluster, v)
					}
				}
			}
		})
	}
}
