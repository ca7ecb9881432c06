package auto

import (
	"testing"
	"time"
)

// wait observes a steady load of 100 in which a share waits, where 1% may.
func (c *clocked) wait(length time.Duration, share float64) Need {
	for range int(length.Seconds()) {
		c.observe(100, 50, 200, 50*share)
	}
	return c.Need(c.now)
}

func TestTheMarginFollowsTheWaiting(t *testing.T) {
	c := newClocked()
	model := c.wait(10*time.Minute, 0.009).Total
	more := c.wait(10*time.Minute, 0.05)
	// Three times as many as allowed have waited so far. That is a third of a deviation more.
	if more.Total < model+3.3 {
		t.Errorf("after ten minutes with 5%% waiting, the need goes from %v to %v", model, more.Total)
	}
	restarted := Resume(more.Learned, c.now)
	restarted.SetGoal(c.goal)
	if resumed := restarted.Need(c.now); resumed.Total < more.Total-1 {
		t.Errorf("a restart takes it from %v to %v", more.Total, resumed.Total)
	}
	if fewer := c.wait(24*time.Hour, 0).Total; fewer > model-5 {
		t.Errorf("with no waiting, the need is %v, and the model's %v", fewer, model)
	}
}

func TestTheMarginIsBoundedIfTheWaitingNeverEnds(t *testing.T) {
	c := newClocked()
	if most := c.wait(24*time.Hour, 1).Total; most > 150 {
		t.Errorf("all wait, and a load that has never passed 100 needs %v", most)
	}
	if least := c.wait(5*24*time.Hour, 0).Total; least < 105 || least > 110 {
		t.Errorf("none waits, and a load of 100 needs %v", least)
	}
}
