package auto

import (
	"math"
	"testing"
	"time"

	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"

	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// clocked is a Learner with 30 s start-ups.
type clocked struct {
	*Learner
	now   time.Time
	meter *signals.Meter
}

func newClocked() *clocked {
	c := &clocked{Learner: New(Summary{}, time.Time{}), now: time.Unix(1e9, 0)}
	c.meter = signals.NewMeter(signals.Revision{}, c.now)
	return c
}

// observe takes the next second through a Meter, which times its requests.
func (c *clocked) observe(inFlight, arrivals, capacity, waited, mayWait float64) {
	c.now = c.now.Add(time.Second)
	c.meter.Follow(signals.Revision{Replicas: 1, Capacity: capacity, Reachable: true, WantsSeconds: true}, signals.Profile{})
	c.meter.Record(c.now, asmetrics.Stat{AverageConcurrentRequests: inFlight, RequestCount: arrivals})
	second := c.meter.Take(c.now).Seconds[0]
	second.End, second.Waited = time.Time{}, waited
	c.Observe(Sample{second, mayWait})
}

// serve observes a load of requests that take 2 s and never wait.
func (c *clocked) serve(seconds int, load func(second int) float64) {
	for second := range seconds {
		c.observe(load(second), load(second)/2, math.Inf(1), 0, 0)
	}
}

func steady(load float64) func(int) float64 { return func(int) float64 { return load } }

func (c *clocked) want(t *testing.T, waitShare, least, most float64) {
	t.Helper()
	if need := c.Need(waitShare, c.now); need.Total < least || need.Total > most {
		t.Fatalf("need = %+v, want from %v to %v", need, least, most)
	}
}

func TestSteadyLoadGetsItsSquareRoot(t *testing.T) {
	c := newClocked()
	c.serve(3600, steady(100))
	c.want(t, 0.01, 124, 125)
	c.want(t, 0.2, 108, 109)
}

func TestRemembersBurstsAndGivesTheCapacityBack(t *testing.T) {
	c := newClocked()
	c.serve(3600, func(second int) float64 {
		if second%300 < 10 {
			return 50
		}
		return 4
	})
	c.want(t, 0.01, 50, 56)
	c.serve(1200, steady(4))
	c.want(t, 0.01, 50, 56)
	c.serve(600, steady(4))
	c.want(t, 0.01, 9, 11)
}

func TestStaysAheadOfARamp(t *testing.T) {
	c := newClocked()
	c.serve(600, func(second int) float64 { return 2 * float64(second) })
	// The load will be 1,266 by the time that a pod asked for now is ready.
	c.want(t, 0.5, 1260, 1270)
}

func TestABacklogIsNoDemand(t *testing.T) {
	c := newClocked()
	c.serve(600, steady(10))
	// 20 a second come and 5 are served, so 450 wait after 30 s. The load is 40.
	for second := range 30 {
		c.observe(10+15*(float64(second)+0.5), 20, 10, 0, 0)
	}
	if load := c.Load(); load < 39 || load > 41 {
		t.Errorf("load = %v, want 40 without the queue", load)
	}
}

func TestLongRequestsNeedLittleBuffer(t *testing.T) {
	c := newClocked()
	for second := range 7200 {
		c.observe(100, float64(1-min(second%36, 1)), 200, 0, 0)
	}
	c.want(t, 0.01, 102, 106)
}

func TestWhatIsHandedOnExpires(t *testing.T) {
	c := newClocked()
	c.Learner = New(Summary{Level: 4, Rise: 46, Peak: 50, ServiceSeconds: 2}, c.now)
	for range 5 {
		c.want(t, 0.01, 51, 51)
		c.serve(400, steady(4))
		c.Learner = New(c.Need(0.01, c.now).Learned, c.now)
	}
	c.want(t, 0.01, 9, 11)
}
