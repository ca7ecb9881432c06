package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Zygote is a fiber-template. Stock knows no fibers, so there the Revision's own pods serve, without a limit.
var Zygote = "example.com/app@sha256:" + strings.Repeat("1", 64)

// HasFibers reports whether the pods are gateways.
func (t Template) HasFibers() bool { return t.Settings["fiber-template"] != "" }

// HomesNeverStart is a Flaw of a fiber Revision.
const HomesNeverStart Flaw = "whose homes never start"

type (
	// KillHome ends the Pod of the Service's oldest home, with its fibers. Kubernetes starts another.
	KillHome struct{ On }
	// YieldHome makes that home give up its grant for good, while it stays ready.
	YieldHome struct{ On }
)

func (KillHome) String() string  { return "a home is killed" }
func (YieldHome) String() string { return "a home yields" }

// Fibers is a fiber Revision's part of a State.
type Fibers struct {
	// Wanted and Counted are the FiberPool's. Working is the part of the latter that can serve.
	Wanted, Counted, Working int32
	Grants                   int32
}

const fiberService = "fibers/app"

// addFibers adds a fiber Service with a story of its own, within the time of the rest.
func (d dice) addFibers(s *Scenario) {
	t := Template{
		Startup: time.Second, HomeStartup: d.seconds(2, 10, 30, 90), Concurrency: Unlimited, ProgressDeadline: d.seconds(0, 240),
		Settings: Settings{"fiber-template": Zygote, "fibers-per-home": oneOf(d, "2", "5", "100")},
	}
	d.maybe(t.Settings, 50, "window", "10s", "30s")
	d.maybe(t.Settings, 40, "max-fibers", 16, 30)
	d.maybe(t.Settings, 20, "min-fibers", 1, 6)
	d.maybe(t.Settings, 40, "fiber-mode", "reuse")
	d.maybe(t.Settings, 10, "inherit-scale", false)
	if d.maybe(t.Settings, 55, "scale-buffer", 2, 5, "50%", "auto"); t.Settings["scale-buffer"] != "" {
		d.maybe(t.Settings, 30, "scale-buffer-idle", "release")
	}
	s.Services = append(s.Services, Service{Name: fiberService, Template: t, Load: d.load()})
	revisions := 1
	for at, events := time.Duration(0), 1+d.IntN(4); events > 0 && at < s.Length; at, events = at+d.seconds(0.5, 5, 20, 60), events-1 {
		var action Action
		switch roll := d.IntN(100); {
		case roll < 35:
			action, revisions = Deploy{fiberService, Template{Flaw: oneOf(d, "", "", HomesNeverStart)}}, revisions+1
		case roll < 45 && revisions > 1:
			percent := oneOf(d, 100, 50)
			action = Split{fiberService, map[int]int{1: percent, Latest: 100 - percent}}
		case roll < 65:
			action = YieldHome{fiberService}
		case roll < 80:
			action = KillHome{fiberService}
		default:
			action = SetLoad{fiberService, d.load()}
		}
		s.Story = append(s.Story, Event{at, action})
	}
	slices.SortStableFunc(s.Story, func(a, b Event) int { return cmp.Compare(a.At, b.At) })
}

// served takes the place of noHarm for fibers, whose homes' faults have no like on stock.
func (c comparison) served() error {
	if c.headroom.Cut > 0 {
		return fmt.Errorf("homes are deleted under %d requests", c.headroom.Cut)
	}
	patience := 30*time.Second + 2*c.Cluster.WatchLag
	for _, event := range c.Story {
		if restart, ok := event.Action.(Restart); ok {
			patience += restart.Down
		}
	}
	hopeless := false
	for i, ours := range c.headroom.Revisions {
		// Only a gateway can tell that a home has yielded.
		truthful := func(m Moment) bool { return m.Counted <= m.Working || m.ReadyPods == 0 }
		for _, m := range ours.Moments {
			if m.At+patience < c.Headroom.End && !slices.ContainsFunc(ours.Between(m.At, m.At+patience), truthful) {
				return fmt.Errorf("%s v%d counts room for %d fibers, and has it for %d", when(m.At), i+1, m.Counted, m.Working)
			}
		}
		// Without inheritance nothing proves a Revision's homes before it has traffic.
		hopeless = hopeless || c.templates[i].Flaw == HomesNeverStart && c.templates[i].Settings["inherit-scale"] == "false" && ours.At(Never).Percent > 0
	}
	if last := c.headroom.Failures; len(last) > 0 && last[len(last)-1] > c.Headroom.End-Calm/3 && !hopeless {
		return fmt.Errorf("requests still fail %s, when the story is long over", when(last[len(last)-1]))
	}
	return nil
}
