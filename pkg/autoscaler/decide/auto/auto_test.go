package auto

import (
	"math"
	"math/rand/v2"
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
	c.SetGoal(Goal{Share: 0.01})
	c.meter = signals.NewMeter(signals.Revision{}, c.now)
	return c
}

// observe takes the next second through a Meter, which times its requests. Its waiting is excused if negative.
func (c *clocked) observe(inFlight, arrivals, capacity, waited float64) {
	c.now = c.now.Add(time.Second)
	c.meter.Follow(signals.Revision{Replicas: 1, Capacity: capacity, Reachable: true, WantsSeconds: true}, signals.Profile{})
	c.meter.Record(c.now, asmetrics.Stat{AverageConcurrentRequests: inFlight, RequestCount: arrivals})
	second := c.meter.Take(c.now).Seconds[0]
	second.End, second.Waited = time.Time{}, waited
	c.Observe(Sample{Second: second, Excused: waited < 0})
	c.Need(c.now)
}

// serve observes a load of requests that take 2 s and never wait.
func (c *clocked) serve(seconds int, load func(second int) float64) {
	for second := range seconds {
		c.observe(load(second), load(second)/2, math.Inf(1), -1)
	}
}

func steady(load float64) func(int) float64 { return func(int) float64 { return load } }

func (c *clocked) want(t *testing.T, waitShare, least, most float64) {
	t.Helper()
	c.SetGoal(Goal{Share: waitShare})
	if need := c.Need(c.now); need.Total < least || need.Total > most {
		t.Errorf("need = %v (%s), want from %v to %v", need.Total, need.Reason, least, most)
	}
}

// byChance varies about a level as independent arrivals of 2 s make a second's mean do.
func byChance(level float64) func(int) float64 {
	random, deviation := rand.New(rand.NewPCG(1, 0)), 0.0
	return func(int) float64 {
		deviation = 0.6*deviation + 0.8*random.NormFloat64()
		return level + 0.92*deviation*math.Sqrt(level)
	}
}

func bursts(period int) func(int) float64 {
	return func(second int) float64 {
		if second%period >= period-10 {
			return 50
		}
		return 4
	}
}

func TestSteadyLoadGetsItsSquareRoot(t *testing.T) {
	c := newClocked()
	c.serve(4*3600, byChance(100))
	// With the knock-on, these are 2.6 and 1.3 deviations.
	c.want(t, 0.01, 125, 129)
	c.want(t, 0.2, 111, 115)
}

func TestShortWaitsThatDoNotCountNeedLess(t *testing.T) {
	c := newClocked()
	c.serve(3600, byChance(100))
	// With these counts, 1.2% to 0.3% of this load wait for so long in an M/M/c queue.
	for wait, pods := range map[time.Duration][2]float64{200 * time.Millisecond: {117, 121}, 2 * time.Second: {104, 105}} {
		c.SetGoal(Goal{Share: 0.01, Time: wait})
		if need := math.Ceil(c.Need(c.now).Total); need < pods[0] || need > pods[1] {
			t.Errorf("with a wait of %v the need is %v, want %v", wait, need, pods)
		}
	}
}

func TestRemembersBurstsAndGivesTheCapacityBack(t *testing.T) {
	c := newClocked()
	c.serve(3600, bursts(300))
	c.want(t, 0.01, 50, 62)
	c.serve(1200, steady(4))
	c.want(t, 0.01, 50, 62)
	c.serve(1800, steady(4))
	c.want(t, 0.01, 4, 12)
}

func TestBurstsThatComeHoursApartAreRememberedForADay(t *testing.T) {
	for name, c := range map[string]struct {
		bursts      int
		least, most float64
	}{"one": {1, 4, 12}, "three": {3, 45, 62}} {
		t.Run(name, func(t *testing.T) {
			l := newClocked()
			l.serve(3600, steady(4))
			for range c.bursts {
				for range 4 {
					l.serve(60, bursts(60))
				}
				l.serve(2*3600, steady(4))
			}
			l.want(t, 0.01, c.least, c.most)
			l.Learner = Resume(l.Need(l.now).Learned, l.now)
			l.SetGoal(Goal{Share: 0.01})
			l.serve(3600, steady(4))
			l.want(t, 0.01, c.least, c.most)
			l.serve(26*3600, steady(4))
			l.want(t, 0.01, 4, 12)
		})
	}
}

func TestStaysAheadOfARamp(t *testing.T) {
	c := newClocked()
	c.serve(600, func(second int) float64 { return 2 * float64(second) })
	// The load will be 1,266 by the time that a pod asked for now is ready, and chance takes it up to 90 further.
	c.want(t, 0.01, 1266, 1400)
}

func TestABacklogIsNoDemand(t *testing.T) {
	c := newClocked()
	c.serve(600, steady(10))
	// 20 a second come and 5 are served, so 450 wait after 30 s. The load is 40.
	for second := range 30 {
		c.observe(10+15*(float64(second)+0.5), 20, 10, -1)
	}
	if load := c.Load(); load < 39 || load > 41 {
		t.Errorf("load = %v, want 40 without the queue", load)
	}
}

func TestLongRequestsNeedLittleBuffer(t *testing.T) {
	c := newClocked()
	for second := range 7200 {
		c.observe(100, float64(1-min(second%36, 1)), 200, -1)
	}
	c.want(t, 0.01, 102, 106)
}

func TestWhatIsHandedOnExpires(t *testing.T) {
	c := newClocked()
	c.Learner = New(Summary{Level: 4, Rise: 46, Peak: 50, ServiceSeconds: 2}, c.now)
	for range 5 {
		c.want(t, 0.01, 51, 51)
		c.serve(400, steady(4))
		c.Learner = New(c.Need(c.now).Learned, c.now)
	}
	c.want(t, 0.01, 9, 12)
}

func TestTheFirstLoadIsNoBurstHoweverLateItComes(t *testing.T) {
	for _, wait := range []int{0, 180, 1200} {
		c := newClocked()
		c.serve(wait, steady(0))
		c.serve(5, steady(90))
		c.serve(600, byChance(40))
		c.want(t, 0.01, 50, 66)
	}
}
