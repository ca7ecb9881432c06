package scenario

import (
	"fmt"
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

// served checks what has no like on stock.
func (c comparison) served() error {
	if !c.service.HasFibers() {
		return nil
	}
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
		if m, wrong := ours.lasting(patience, c.Headroom.End, func(s State) bool { return s.Counted > s.Working && s.ReadyPods > 0 }); wrong {
			return fmt.Errorf("%s v%d counts room for %d fibers, and has it for %d", when(m.At), i+1, m.Counted, m.Working)
		}
		// Without inheritance nothing proves a Revision's homes before it has traffic.
		hopeless = hopeless || c.templates[i].Flaw == HomesNeverStart && !c.at(i+1, Never).ours.Inherit.Enabled && ours.At(Never).Percent > 0
	}
	if last := c.headroom.Failures; len(last) > 0 && last[len(last)-1] > c.Headroom.End-Calm/3 && !hopeless {
		return fmt.Errorf("requests still fail %s, when the story is long over", when(last[len(last)-1]))
	}
	return nil
}
