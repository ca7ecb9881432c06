package promise

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/headroom/headroom/test/internal/scenario" //nolint:revive // The stories read better without a prefix.
)

func alone(t Template, load Load, length time.Duration, story ...Event) Scenario {
	return Scenario{Services: []Service{{Name: app, Template: t, Load: load}}, Story: story, Length: length}
}

func in(cluster Cluster, s Scenario) Scenario {
	s.Cluster = cluster
	return s
}

// roomChecks are those that a lack of room can fail.
var roomChecks = []Check{NoHarm, Routed, NoRefusals, Cost}

var causes = []cause{
	{
		name: "the autoscaler is down while a Revision waits for it", checks: []Check{Routed, NoHarm},
		explains: func(h harm) bool {
			return after(h, func(_ Restart, at time.Duration) bool {
				return slices.ContainsFunc(h.revisions(), func(r *Timeline) bool {
					s := r.At(at - second/10)
					return s.Moving && s.Percent < 100 || s.Asked > 0 && r.RoutedAt() > at
				})
			})
		},
		story: alone(Template{Startup: 10 * second}, steady(4), 4*minute, at(0, Deploy{On: app}), at(16*second, Restart{Down: 3 * minute})),
	},
	{
		name: "the traffic moves while the autoscaler is down, and the new one keeps the old Revision's floor for a window", checks: []Check{NoHarm},
		explains: func(h harm) bool {
			return h.ever(lacksRoom) && after(h, func(r Restart, down time.Duration) bool {
				return slices.ContainsFunc(h.revisions(), func(old *Timeline) bool {
					before, back := old.At(down), old.At(down+r.Down+second)
					return hasSpare(before) && before.Percent > 0 && back.Percent == 0 && back.Placed > before.Demand
				})
			})
		},
		story: in(quota(3), alone(Template{Startup: second, Concurrency: 10, Settings: Settings{"service-min-scale": "3"}}, steady(0.5), 4*minute,
			at(0, Deploy{On: app}), at(2*minute, Restart{Down: 10 * second}), at(2*minute+9*second, Split{On: app, Percent: map[int]int{1: 100, Latest: 0}}))),
	},
	{
		name: "a split is cut in a gradual rollout that would be over on stock, and Knative's controller panics", checks: []Check{NoHarm}, panics: true,
		explains: func(h harm) bool { return strings.Contains(h.Detail, "index out of range") },
		story:    cutWhilePaced,
	},
	{
		name: "the pods of a lost node count towards the buffer, so none is started for them", checks: []Check{NoHarm},
		explains: func(h harm) bool {
			return after[LoseNode](h, nil) && h.ever(func(s State) bool { return hasSpare(s) && s.Lapsed > 1 && s.Lapsed >= s.Asked && s.Percent > 0 })
		},
		story: alone(Template{Startup: 10 * second, Settings: Settings{"scale-buffer": "10", "max-scale": "8"}}, steady(0.5), 2*minute, at(0, LoseNode{}), at(5*second, AddNode{})),
	},
	{
		name: "the pod that gives way is busy, and keeps its room until its requests end", checks: roomChecks, harmsJobs: true,
		explains: func(h harm) bool {
			return slices.ContainsFunc(h.Services, func(s Service) bool {
				return slices.ContainsFunc(h.Headroom.Services[s.Name].Revisions, func(r *Timeline) bool {
					return slices.ContainsFunc(r.Moments, func(m Moment) bool {
						// An idle one is gone by the end of a drain.
						leaves := func(s State) bool { return s.Pods > s.Placed }
						givesWay := strings.Contains(m.Room, " way: ") || h.Service == JobsName && m.Bound == "room" && m.Reasons != ""
						return givesWay && leaves(m.State) && r.First(m.At, func(s State) bool { return !leaves(s) }) > m.At+drain+10*second
					})
				})
			})
		},
		story: shared(gpus(2), []Service{{Name: app, Template: Template{Startup: 5 * second, GPUs: 1, Concurrency: Unlimited, Settings: Settings{"scale-buffer": "1"}},
			Load: Load{PerSecond: 0.1, Work: 2 * minute}}}, 3*minute, nil, at(0, oneGPUJob)),
	},
	{
		name: "spare pods have begun to drain before their room is wanted, and cannot be released", checks: []Check{NoHarm}, harmsJobs: true,
		explains: func(h harm) bool {
			return h.Service == JobsName && after(h, func(job Job, at time.Duration) bool {
				return h.Excess < float64(job.Pods)*drain.Seconds() && slices.ContainsFunc(h.Services, func(s Service) bool {
					return slices.ContainsFunc(h.Headroom.Services[s.Name].Revisions, func(r *Timeline) bool {
						before := r.At(at - second/10)
						return before.Pods > before.Placed && r.First(at-drain, func(s State) bool { return s.Room != "" }) >= at && hasSpare(r.At(at-drain))
					})
				})
			})
		},
		story: shared(gpus(2), []Service{{Name: app, Template: Template{Startup: 5 * second, GPUs: 1, Settings: Settings{"scale-buffer": "2"}}}}, minute, nil,
			at(0, Edit{On: app, Revision: 1, Settings: Settings{"scale-buffer": "1"}}), at(5*second, Job{Namespace: "lab", Pods: 1, GPUs: 1, For: minute})),
	},
	{
		name: "spare pods cannot be asked whether they are idle, so they drain", checks: []Check{NoHarm}, harmsJobs: true,
		explains: func(h harm) bool {
			return h.Service == JobsName && after(h, func(job Job, sent time.Duration) bool {
				return h.Excess < float64(job.Pods)*drain.Seconds() && after(h, func(l LoseMetrics, lost time.Duration) bool { return lost <= sent+drain/6 && sent < lost+l.For })
			})
		},
		story: shared(gpus(2), []Service{{Name: app, Template: Template{Startup: 5 * second, GPUs: 1, Settings: Settings{"scale-buffer": "2"}}}}, minute, nil,
			at(0, LoseMetrics{For: 45 * second}), at(second, oneGPUJob)),
	},
	{
		name: "room is short on stock too, and a hold, a release or an earlier try gives it to another Revision", checks: append(roomChecks, Settles, AccountedFor), harmsJobs: true,
		explains: func(h harm) bool {
			if h.Service == JobsName {
				onStock := slices.ContainsFunc(h.Services, func(s Service) bool { return everIn(h.Stock.Services[s.Name].Revisions, lacksRoom) })
				return onStock && !h.anywhere(func(s State) bool { return hasSpare(s) && s.Placed > max(s.Demand, 1) && s.Bound == "room" })
			}
			if !slices.Contains(roomChecks, h.Check) && !h.atTheEnd(func(r *Timeline, _ State) bool {
				return r.First(h.Headroom.End-Calm, func(s State) bool { return s.Lapsed > 0 }) != Never
			}) {
				return false // Only a pod that flaps makes the other Revision write, or its rollout last.
			}
			deploys := slices.ContainsFunc(h.Story, func(e Event) bool { _, is := e.Action.(Deploy); return is })
			// Without a deploy, a refused neighbour may be the one that tries again sooner than on stock.
			refusedNeighbour := slices.ContainsFunc(h.Services, func(s Service) bool {
				return s.Name != h.service.Name && s.Namespace() == h.service.Namespace() &&
					slices.ContainsFunc(h.Stock.Services[s.Name].Revisions, func(r *Timeline) bool { return len(r.Refusals) > 0 })
			})
			return (deploys || refusedNeighbour) && h.ever(lacksRoom) && everIn(h.Stock.Services[h.service.Name].Revisions, lacksRoom)
		},
		story: in(gpus(2), alone(Template{Startup: 5 * second, GPUs: 1, Concurrency: Unlimited, ProgressDeadline: 38 * second}, steady(1), 4*minute,
			at(0, Canary{On: app, Prev: 1, Percent: 50}), at(0, Deploy{On: app, With: Template{Flaw: Crashes}}), at(20*second, Deploy{On: app}), at(44*second, Deploy{On: app}))),
	},
	{
		name: "in an overload that outlasts the timeout, fewer requests get through one queue than through several", checks: []Check{NoHarm},
		explains: func(h harm) bool {
			stock := h.Stock.Services[h.service.Name]
			// An activator counts the requests of unready pods against its ready ones, so one leaves half of the pods idle.
			overloaded := 2*stock.WaitedOver(Noticeable) > len(stock.Requests) && (stock.Failed() > 0 || h.service.UnreadyWhileBusy)
			return h.Cluster.Activators > 1 && h.service.Settings["one-queue"] != "false" && overloaded && !h.ever(lacksRoom) &&
				h.ever(func(s State) bool { return s.Bound == "max-scale" && s.Demand > s.Total })
		},
		story: in(Cluster{Activators: 2}, alone(Template{Startup: 2 * second, Timeout: minute, Settings: Settings{"max-scale": "8"}}, Load{PerSecond: 5, Work: 2 * second, Random: true}, 208*second,
			at(0, Edit{On: app, Revision: 1, Settings: Settings{"max-scale": "6"}}))),
	},
	{
		name: "with a target-burst-capacity of -1 Knative starts a failed Revision again and again, and only on stock does that stall", checks: []Check{Settles},
		explains: func(h harm) bool {
			// The run then lasts until a neighbour's auto has something to store.
			return slices.ContainsFunc(h.Services, func(s Service) bool {
				return s.Settings["target-burst-capacity"] == "-1" && slices.ContainsFunc(h.Headroom.Services[s.Name].Revisions, func(r *Timeline) bool {
					last := r.At(Never)
					return last.Stage == "Starting" && last.Asked > 0 && last.ReadyPods == 0
				})
			})
		},
		// Whether stock stalls is a race, which this name decides.
		story: Scenario{
			Cluster: twoActivators, Length: 112 * second,
			Services: []Service{{Name: "lab/app1", Load: Load{PerSecond: 0.5, Work: 3 * second}, Template: Template{
				Startup: 2 * second, Concurrency: Unlimited, ProgressDeadline: 30 * second, Settings: Settings{"target-burst-capacity": "-1", "initial-scale": "6", "window": "10s"},
			}}},
			Story: []Event{at(12*second, Canary{On: "lab/app1", Prev: 1, Percent: 50}), at(12*second, Deploy{On: "lab/app1", With: Template{Flaw: NeverStarts}})},
		},
	},
	{
		name: "a paced rollout keeps to its duration where Knative's timer lags, so a release that answers errors gets its traffic sooner", checks: []Check{NoHarm},
		explains: func(h harm) bool {
			ours, stock := h.Headroom.Services[h.service.Name].Failed(), h.Stock.Services[h.service.Name].Failed()
			return h.service.RolloutDuration > 0 && ours > stock && 20*(ours-stock) < stock && after(h, func(d Deploy, _ time.Duration) bool { return d.With.Flaw == AnswersErrors })
		},
		story: Scenario{
			Services: []Service{{Name: app, RolloutDuration: 45 * second, Template: Template{Startup: second, Concurrency: 2, Settings: Settings{"initial-scale": "6", "target-burst-capacity": "-1"}}, Load: quick}},
			Story:    []Event{at(0, Deploy{On: app, With: Template{Flaw: AnswersErrors}})}, Length: 2 * minute,
		},
	},
	{
		name: "the node is lost in the seconds that spare pods take to give way", checks: []Check{NoHarm}, harmsJobs: true,
		explains: func(h harm) bool {
			return h.Service == JobsName && after(h, func(_ Job, sent time.Duration) bool {
				return after(h, func(_ LoseNode, lost time.Duration) bool { return sent < lost && lost < sent+drain/2 })
			})
		},
		story: shared(quota(4), fourSpare, 2*minute, nil, at(0, Job{Namespace: "shop", Pods: 2, For: 5 * minute}), at(second, LoseNode{}), at(90*second, AddNode{})),
	},
	{
		name: "spare pods start beside the first needed one, and slow it", checks: []Check{NoHarm},
		explains: func(h harm) bool {
			for i, r := range h.revisions() {
				if slices.ContainsFunc(r.Moments, func(m Moment) bool {
					wakesOnStock := h.Stock.Services[h.service.Name].Revisions[i].At(m.At).ReadyPods == 0
					return wakesOnStock && m.Percent > 0 && m.ReadyPods == 0 && m.Demand > 0 && m.Placed > m.Demand && hasSpare(m.State)
				}) {
					return true
				}
			}
			return false
		},
		story: alone(Template{Startup: second, Settings: Settings{"scale-buffer": "10", "scale-buffer-idle": "release"}}, Load{}, minute,
			at(0, SetLoad{On: app, Load: Load{PerSecond: 0.2, Work: second / 10}})),
	},
	{
		name: "load comes just after a kept pod has gone, whose idle seconds still thin out the average", checks: []Check{NoHarm, Cost},
		explains: func(h harm) bool {
			return after(h, func(_ SetLoad, begins time.Duration) bool {
				return slices.ContainsFunc(h.revisions(), func(r *Timeline) bool {
					kept := r.First(begins-minute, func(s State) bool { return s.Bound == "missing data" && s.Demand == 0 && s.Percent > 0 })
					return kept < begins && r.At(begins+2*second).ReadyPods == 0
				})
			})
		},
		story: alone(Template{Startup: 5 * second, Settings: Settings{"max-scale": "12"}}, Load{}, 4*minute, at(0, Deploy{On: app}), at(50*second, LoseLease{For: 40 * second}),
			at(107*second, Edit{On: app, Revision: 2, Settings: Settings{"inherit-scale": "false"}}), at(110*second, SetLoad{On: app, Load: Load{PerSecond: 1, Work: second / 2}})),
	},
	{
		name: "at max-fibers a request is refused, where it would have waited for a home to start", checks: []Check{NoHarm},
		explains: func(h harm) bool {
			most, _ := strconv.Atoi(h.service.Settings["max-fibers"])
			return h.service.HasFibers() && h.ever(func(s State) bool { return int(s.Working) >= cmp.Or(most, 100) })
		},
		story: alone(Template{Startup: second, HomeStartup: 10 * second, Concurrency: Unlimited, Settings: Settings{
			"fiber-template": Zygote, "fibers-per-home": "2", "max-fibers": "8", "scale-buffer": "8",
		}}, steady(1), minute, at(0, SetLoad{On: app, Load: steady(12)}), at(4*second, SetLoad{On: app, Load: steady(1)})),
	},
	{
		name: "the queue for a lost home is taken for load, and gets a buffer", checks: []Check{Cost},
		explains: func(h harm) bool {
			return (after[KillHome](h, nil) || after[YieldHome](h, nil)) && h.ever(func(s State) bool {
				return s.Percent > 0 && s.Counted > 0 && s.Working == 0 || s.Grants > 1 && s.Counted == 0
			})
		},
		story: alone(Template{Startup: second, HomeStartup: 10 * second, Concurrency: Unlimited, Settings: Settings{
			"fiber-template": Zygote, "min-fibers": "6", "scale-buffer": "auto", "window": "10s",
		}}, Load{PerSecond: 3, Work: second / 2}, 2*minute, at(0, YieldHome{On: app}), at(second/2, KillHome{On: app})),
	},
	{
		name: "a pod that flaps is made up for, and so outlives the scale-down that removes it on stock", checks: []Check{Settles},
		explains: func(h harm) bool {
			return after(h, func(d Deploy, _ time.Duration) bool { return d.With.Flaw == FirstPodFlaps }) &&
				h.atTheEnd(func(_ *Timeline, last State) bool { return because("not ready")(last) })
		},
		story: in(Cluster{Activators: 4, Quotas: map[string]int{"shop": 9}, WatchLag: 300 * time.Millisecond}, alone(
			Template{Startup: 5 * second, Concurrency: Unlimited, Timeout: minute, ProgressDeadline: 16 * second, Settings: Settings{"initial-scale": "6", "max-scale": "8", "window": "30s"}},
			steady(3), 2*minute, at(0, Restart{Down: 15 * second, Deaf: 3 * second}), at(20*second, Deploy{On: app, With: Template{Flaw: FirstPodFlaps}}))),
	},
	{
		name: "an even load is taken for a random one, and a pod is kept for chance", checks: []Check{Cost},
		explains: func(h harm) bool {
			kept := func(s State) bool { return because("chance bunching")(s) || s.Bound == "steady" }
			return h.Aspect != Leftovers && math.Round(h.Excess/h.Headroom.End.Seconds()) <= 1 && !h.service.Random && h.ever(kept)
		},
		story: alone(Template{Startup: 5 * second, Settings: Settings{"max-scale": "12", "scale-buffer": "auto", "scale-down-delay": "30s"}}, Load{PerSecond: 2, Work: 2 * second}, 2*minute),
	},
	{
		name: "a sample of the pods stands in for an activator's lost stats, and is too high by chance", checks: []Check{Cost},
		explains: func(h harm) bool {
			return math.Round(h.Excess/h.Headroom.End.Seconds()) <= 1 && after(h, func(s SilenceActivator, lost time.Duration) bool {
				return slices.ContainsFunc(h.revisions(), func(r *Timeline) bool {
					before := r.At(lost)
					return hasSpare(before) && r.First(lost, func(s State) bool { return s.Demand > before.Demand }) < lost+s.For
				})
			})
		},
		story: alone(Template{Startup: second, Settings: Settings{"scale-buffer": "10", "min-scale": "1"}}, Load{PerSecond: 1, Work: second / 2}, 5*minute, at(0, SilenceActivator{For: 5 * minute})),
	},
	{
		name: "the measured load rises by less than a quarter in a hold, and the size does not follow", checks: []Check{Benefit},
		explains: func(h harm) bool {
			return h.Aspect == Sized && after(h, func(_ Deploy, deployed time.Duration) bool {
				return slices.ContainsFunc(h.revisions(), func(r *Timeline) bool {
					before, later := r.At(deployed), r.At(r.First(deployed, func(s State) bool { return s.Percent < 100 }))
					return before.Percent == 100 && h.Excess <= float64(later.Demand-before.Demand) && 4*later.Demand <= 5*before.Demand
				})
			})
		},
		story: alone(Template{Startup: 5 * second, Settings: Settings{"max-scale": "12"}}, Load{PerSecond: 8.0 / 45, Work: 45 * second}, minute, at(0, Deploy{On: app})),
	},
	{
		name: "a release that hangs or answers errors has had too few requests to show that, and its fix is held", checks: []Check{NoHarm},
		explains: func(h harm) bool {
			broken := after[Hang](h, nil) || after(h, func(d Deploy, _ time.Duration) bool { return d.With.Flaw == AnswersErrors })
			return h.service.PerSecond < 1 && broken && h.ever(func(s State) bool { return s.Stage == "Held" && s.ReadyPods > 0 })
		},
		story: alone(Template{Startup: second, Settings: Settings{"scale-buffer": "6"}}, Load{PerSecond: 0.1, Work: 20 * second}, 80*second,
			at(0, Deploy{On: app, With: Template{Flaw: AnswersErrors}}), at(20*second, Deploy{On: app}), at(20*second+second/2, SetLoad{On: app, Load: Load{PerSecond: 1, Work: second / 10}})),
	},
	{
		name: "a release answers errors, which the autoscaler cannot be sure of, and its fix gets too few pods for the load", checks: []Check{NoHarm},
		explains: func(h harm) bool {
			return after(h, func(d Deploy, broken time.Duration) bool {
				return d.With.Flaw == AnswersErrors && after(h, func(fix Deploy, at time.Duration) bool { return at > broken && fix.With.Flaw == LaterPodsCrash })
			})
		},
		story: alone(Template{Startup: second, ProgressDeadline: 8 * second, Settings: Settings{"max-scale": "8"}}, steady(5), 3*minute,
			at(0, Deploy{On: app, With: Template{Flaw: AnswersErrors}}), at(2*second, Deploy{On: app, With: Template{Flaw: LaterPodsCrash}}), at(62*second, Deploy{On: app})),
	},
	{
		name: "a buffer or a floor swings with the demand, where stock's size rests", checks: []Check{Settles, Cost},
		explains: func(h harm) bool {
			return h.atTheEnd(func(r *Timeline, last State) bool {
				least, most := r.Asked(h.Headroom.End-Calm, Never)
				calm := r.Between(h.Headroom.End-Calm, Never)
				if least, most := r.Asked(r.First(0, warned("RolloutStopped")), r.RoutedAt()); h.Check == Settles && r.RoutedAt() > h.Length && r.RoutedAt() < Never && least < most {
					return true // A low swing has let a stopped rollout go on.
				}
				// Under a quota, several autoscalers tell each other of the demand.
				told := h.Cluster.Autoscalers > 1 && h.Cluster.Quotas[h.service.Namespace()] > 0
				rarely := h.service.PerSecond > 0 && h.service.PerSecond*Calm.Seconds() < 1 // Stock can rest between two requests.
				if h.Check == Settles && slices.ContainsFunc(calm, func(m Moment) bool {
					return m.Wanted != last.Wanted && h.service.Settings["scale-buffer"] != "" || told && (m.Demand != last.Demand || rarely) && m.Reasons != ""
				}) {
					return true
				}
				// Each swing costs a drain, but no more.
				cheap := h.Check == Settles || h.Excess < float64(most-least)*h.Headroom.End.Seconds()
				return last.Percent > 0 && least != most && cheap && slices.ContainsFunc(calm, func(m Moment) bool { return m.Reasons != "" })
			})
		},
		story: alone(Template{Startup: second, Settings: Settings{"min-scale": "2", "scale-buffer": "50%"}}, Load{PerSecond: 1.0 / 90, Work: 45 * second}, minute),
	},
	{
		name: "the backlog of a Revision that hangs is taken for load where stock does not see it: by a canary, or after a restart", checks: []Check{Cost},
		explains: func(h harm) bool {
			return after(h, func(_ Hang, hung time.Duration) bool {
				return h.ever(because("warm-for-")) || after(h, func(r Restart, at time.Duration) bool { return r.Deaf > 0 && at+r.Down+r.Deaf > hung })
			})
		},
		story: alone(Template{Startup: 20 * second, Timeout: minute, Settings: Settings{"max-scale": "20"}}, Load{PerSecond: 1, Work: second / 2}, 3*minute,
			at(0, Hang{On: app, Revision: 1}), at(second, Canary{On: app, Prev: 1, Percent: 10}), at(second, Deploy{On: app})),
	},
	{
		name: "a gauge that no pod gives keeps the size that a new autoscaler finds", checks: []Check{Cost},
		explains: func(h harm) bool {
			return h.atTheEnd(func(_ *Timeline, last State) bool {
				return warned("GaugeUnavailable")(last) && because("scale-on")(last)
			})
		},
		story: alone(Template{Startup: 2 * second, Settings: Settings{"scale-on": "no_such_gauge=1"}}, steady(4), 10*minute, at(0, Restart{Down: 5 * second}), at(0, SetLoad{On: app, Load: steady(0.5)})),
	},
}
