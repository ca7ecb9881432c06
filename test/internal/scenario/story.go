package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// String tells the Scenario as its story.
func (s Scenario) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Cluster: %v\n", s.Cluster)
	for _, service := range s.Services {
		fmt.Fprintf(&b, "%s: %v\n", service.Name, service)
	}
	for _, event := range s.Story {
		fmt.Fprintf(&b, "%7s %s\n", seconds(event.At), strings.TrimPrefix(event.Target()+": "+event.String(), ": "))
	}
	fmt.Fprintf(&b, "%7s the end\n", seconds(s.Length))
	return b.String()
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1f s", d.Seconds()) }

// phrases is a list that leaves out what does not apply.
type phrases []string

func (p *phrases) add(applies bool, format string, args ...any) {
	if applies {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func (p phrases) String() string { return strings.Join(p, ", ") }

func (c Cluster) String() string {
	var p phrases
	p.add(c.Activators > 1, "%d activators", c.Activators)
	p.add(c.Autoscalers > 1, "%d autoscalers", c.Autoscalers)
	p.add(len(c.GPUs) > 0, "nodes with %v GPUs", c.GPUs)
	p.add(c.HiddenNodes, "no right to read nodes")
	for _, namespace := range slices.Sorted(maps.Keys(c.Quotas)) {
		p.add(true, "a quota of %d pods in %s", c.Quotas[namespace], namespace)
	}
	p.add(c.RolloutDuration > 0, "rollout-duration %v", c.RolloutDuration)
	p.add(c.WatchLag > 0, "watches up to %v behind", c.WatchLag)
	p.add(len(c.Settings) > 0, "in config-autoscaler %v", Template{Settings: c.Settings})
	return cmp.Or(p.String(), "plain")
}

func (s Service) String() string {
	p := phrases{s.Load.String() + "; " + s.Template.String()}
	p.add(s.RolloutDuration > 0, "rollout-duration %v", s.RolloutDuration)
	p.add(s.Tagged, "a tag")
	p.add(s.SecondRoute, "a second Route")
	p.add(s.From > 0, "created at %s", seconds(s.From))
	p.add(s.Hostile, "hostile")
	return p.String()
}

func (t Template) String() string {
	var p phrases
	p.add(t.Flaw != "", "%s", t.Flaw)
	p.add(t.Startup > 0, "start-up %v", t.Startup)
	p.add(t.HomeStartup > 0, "homes take %v", t.HomeStartup)
	p.add(t.Spread > 0, "up to %v more", t.Spread)
	p.add(t.Concurrency != 0, "concurrency %d", t.ContainerConcurrency())
	p.add(t.GPUs > 0, "GPUs %d", t.GPUs)
	p.add(t.Timeout > 0, "timeout %v", t.Timeout)
	p.add(t.ProgressDeadline > 0, "progress-deadline %v", t.ProgressDeadline)
	p.add(t.DefaultProbe, "the default probe")
	p.add(t.UnreadyWhileBusy, "unready while busy")
	p.add(t.Cache > 0, "an engine with a cache of %d", t.Cache)
	all := union(t.Settings, t.Annotations)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		p.add(true, "%s %s", name, all[name])
	}
	return p.String()
}

func (l Load) String() string {
	if l.PerSecond == 0 {
		return "no load"
	}
	p := phrases{fmt.Sprintf("%.3g requests a second of %v", l.PerSecond, l.Work)}
	p.add(l.Random, "at random")
	p.add(l.Heavy > 0, "%g%% of them heavy", 100*l.Heavy)
	return p.String()
}

func (d Deploy) String() string { return strings.TrimSpace("deploy a Revision " + d.With.String()) }

func (s Split) String() string {
	var p phrases
	for _, n := range slices.Sorted(maps.Keys(s.Percent)) {
		p.add(n == Latest, "%d%% to the latest", s.Percent[n])
		p.add(n != Latest, "%d%% to v%d", s.Percent[n], n)
	}
	return "send " + p.String()
}

func (a Annotate) String() string {
	return fmt.Sprintf("set %v on the %s", Template{Settings: a.Settings}, map[bool]string{false: "Service", true: "Namespace"}[a.Namespace])
}

func (c Canary) String() string {
	return fmt.Sprintf("send %d%% to the latest, and the rest to v%d with the tag prev", c.Percent, c.Prev)
}

func (e Edit) String() string {
	return fmt.Sprintf("set %v on v%d", Template{Settings: e.Settings}, e.Revision)
}

func (c Cure) String() string        { return fmt.Sprintf("the new pods of v%d work", c.Revision) }
func (StickPod) String() string      { return "a pod turns unready for good" }
func (s SetLoad) String() string     { return s.Load.String() }
func (h Hang) String() string        { return fmt.Sprintf("v%d hangs on every request", h.Revision) }
func (KillPod) String() string       { return "a pod is killed" }
func (l LoseMetrics) String() string { return fmt.Sprint("metrics stop for ", l.For) }

func (r Restart) String() string {
	return fmt.Sprintf("autoscaler %d is down for %v, then deaf to activators for %v", r.Replica, r.Down, r.Deaf)
}

func (l LoseLease) String() string {
	return fmt.Sprintf("autoscaler %d loses its Lease to the next for %v", l.Replica, l.For)
}

func (a SilenceActivator) String() string {
	return fmt.Sprintf("an activator's stats are lost for %v", a.For)
}

func (l LoseNode) String() string { return fmt.Sprintf("node %d is lost", l.Node) }
func (a AddNode) String() string  { return fmt.Sprintf("a node with %d GPUs is added", a.GPUs) }

func (q SetQuota) String() string {
	return fmt.Sprintf("%s gets a quota of %d pods", q.Namespace, q.Pods)
}

func (j Job) String() string {
	return fmt.Sprintf("a Job in %s runs %d pods of %d GPUs for %v", j.Namespace, j.Pods, j.GPUs, j.For)
}
