package scenario

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// noRefusals takes stock's answer from stock's run.
func (c comparison) noRefusals() Finding {
	n, refused, answer := c.worstRefusal(c.headroom, c.stock)
	f := c.measured(NoRefusals, "", float64(refused.Asked-answer),
		"%s v%d asks for %d pods where stock's answer is %d (%s), and the quota refuses", when(refused.At), n, refused.Asked, answer, refused.Reasons)
	_, theirs, ours := c.worstRefusal(c.stock, c.headroom)
	f.Mirror = float64(theirs.Asked - ours)
	return f
}

// worstRefusal returns the one that is furthest above the other side's size. A hold shifts a Revision's life, so any size within one counts.
func (c comparison) worstRefusal(one, other *History) (n int, refused Moment, size int32) {
	for i, revision := range one.Revisions {
		for _, m := range revision.Refusals {
			f := c.at(i+1, m.At)
			shift := c.hold(i+1, m.At) + f.Window()
			_, most := other.Revisions[i].Asked(m.At-shift, m.At+shift)
			if most = max(most, f.firstPods()); !m.Leaderless && m.Asked-most > refused.Asked-size {
				n, refused, size = i+1, m, most
			}
		}
	}
	return n, refused, size
}

func (c comparison) settles() error {
	ours, stock := c.Headroom.LastWrites(c.service.Name), c.Stock.LastWrites(c.service.Name)
	// Where stock keeps changing a size, Headroom also marks pods and stores state.
	if c.Stock.Settled(c.service.Name) && ours > 0 || ours > 3*stock+int(Calm.Seconds()) {
		return fmt.Errorf("it writes to the API %d times in its last %s, but stock %d times", ours, seconds(Calm), stock)
	}
	return nil
}

// patience is how long a size may differ from explain's. A change takes a tick, a choice of pods and the watches, and explain is not asked all the time.
func (c comparison) patience() time.Duration { return 15*time.Second + 2*c.Cluster.WatchLag }

// isTrue allows for the first pod, and for the last ones after an answer of 0. Those come and go by Knative's own rules.
func (c comparison) isTrue() error {
	for i, ours := range c.headroom.Revisions {
		if m, wrong := ours.lasting(c.patience(), c.Headroom.End, func(s State) bool {
			return !s.Leaderless && s.Asked != s.Total && max(s.Asked, s.Total) > 1 && (s.Total > 0 || s.Answer != 0)
		}); wrong {
			return fmt.Errorf("%s v%d asks for %d pods, but explain gives %d (%s)", when(m.At), i+1, m.Asked, m.Total, m.Bound)
		}
	}
	return nil
}

func (c comparison) accountedFor() error {
	for i, ours := range c.headroom.Revisions {
		if last := ours.At(Never); last.Moving && !c.rightlyStopped(i+1) {
			return fmt.Errorf("the traffic move to v%d has not ended %s%s", i+1, when(c.Headroom.End), last.excuse())
		}
		if m, wrong := ours.lasting(c.patience(), c.Headroom.End, func(s State) bool { return s.Reasons == "" && s.Total > max(s.Demand, 1) }); wrong {
			return fmt.Errorf("%s explain gives v%d %d pods for a demand of %d, and no reason", when(m.At), i+1, m.Total, m.Demand)
		}
	}
	return nil
}

func (c comparison) offIsOff() error {
	if !c.off {
		return nil
	}
	for i, ours := range c.headroom.Revisions {
		for _, m := range ours.Moments {
			f := c.at(i+1, m.At)
			least := max(f.count("min-scale"), c.at(i+1, m.At-c.patience()).count("min-scale"))
			if m.Bound == "first pods" {
				least = max(least, f.firstPods(), c.stock.Revisions[i].At(m.At).Asked) // Knative keeps them until they are ready.
			}
			if m.Moving || m.Total > max(m.Demand, least) && m.At >= 0 {
				return fmt.Errorf("%s v%d has a size of Headroom's: %s%s", when(m.At), i+1, m.Reasons, m.excuse())
			}
		}
	}
	// A parked Revision's scrapes begin anew when it wakes. From then on it sees the
	// same load at other times than stock, and its pods start beside other Services' at other times.
	wake := c.Stock.firstWake()
	for i, stock := range c.stock.Revisions {
		if wake < c.Headroom.End && stock.At(wake).Asked > 0 && stock.At(wake+moment).Asked > 0 && c.headroom.Revisions[i].At(wake+moment).Asked == 0 {
			return fmt.Errorf("%s v%d is still at zero, but not on stock", when(wake), i+1)
		}
	}
	return sameSizes(c.headroom, c.stock, min(wake-moment, c.Stock.End, c.Headroom.End), "on stock")
}

func (o *Outcome) firstWake() time.Duration {
	first := Never
	for _, history := range o.Services {
		for _, revision := range history.Revisions {
			for i, m := range revision.Moments {
				if i > 0 && m.Asked > 0 && revision.Moments[i-1].Asked == 0 && revision.Moments[i-1].Ready != corev1.ConditionUnknown {
					first = min(first, m.At)
				}
			}
		}
	}
	return first
}

func (c comparison) contained() error {
	if c.Undisturbed == nil || c.service.Hostile {
		return nil
	}
	return sameSizes(c.headroom, c.Undisturbed.Services[c.service.Name], min(c.Headroom.End, c.Undisturbed.End), "without the hostile Service")
}

// moment is how much earlier or later a change may come and still be the same.
const moment = 300 * time.Millisecond

func sameSizes(ours, theirs *History, until time.Duration, where string) error {
	for i, a := range ours.Revisions {
		b := theirs.Revisions[i]
		for _, m := range slices.Concat(a.Moments, b.Moments) {
			leastA, mostA := a.Asked(m.At-moment, m.At+moment)
			leastB, mostB := b.Asked(m.At-moment, m.At+moment)
			if m.At+moment < until && (m.Asked < max(leastA, leastB) || m.Asked > min(mostA, mostB)) {
				return fmt.Errorf("%s v%d asks for %d pods, but %s for %d", when(m.At), i+1, a.At(m.At).Asked, where, b.At(m.At).Asked)
			}
		}
	}
	return nil
}
