package simulator

import (
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
)

// service is one Member in a replay, with the account of its requests and pods.
type service struct {
	Member
	replay      *replay
	annotations map[string]string
	// revisions has the first Revision and, from the rollout on, the second. Serving has the traffic.
	revisions []*revision
	serving   *revision
	// next is the index of the request that comes next.
	next int
	// Each kind of chance has its own stream, so that a request takes the same way whatever the settings.
	routes, births, samples *rand.Rand
	rest

	usage  usage
	result Result
	// waits has those above 0, after the warm-up.
	waits []float64
	plots
}

// addService gives it so many ready pods to begin with, unless its settings ask for more.
func (r *replay) addService(m Member, pods int32, points int) error {
	seed := uint64(crc32.ChecksumIEEE([]byte(m.Name)))
	stream := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, n)) }
	s := &service{Member: m, replay: r, routes: stream(1), births: stream(2), samples: stream(3)}
	s.result.Starts = make([]float64, len(m.Requests))
	s.startPlots(points)
	var err error
	if s.annotations, err = m.Options.annotations(); err != nil {
		return err
	}
	if err := s.addRevision(pods); err != nil {
		return err
	}
	if at := m.Options.RolloutAt; at > 0 {
		r.timers.Push(at.Seconds(), func() {
			s.wake()
			if err := s.addRevision(1); err != nil {
				r.err = err
			}
		})
	}
	r.services = append(r.services, s)
	s.expectNext()
	return nil
}

func (s *service) arrival(request int) float64 { return s.Requests[request].Arrival - s.replay.origin }

// deadline is when a request times out.
func (s *service) deadline(request int) float64 {
	if s.Options.Timeout == 0 {
		return math.Inf(1)
	}
	return s.arrival(request) + s.Options.Timeout.Seconds()
}

func (s *service) expectNext() {
	if s.next < len(s.Requests) {
		s.replay.arrivals.Push(s.arrival(s.next), s)
	}
}

func (s *service) arrive() {
	s.wake()
	s.busyAt = s.replay.now
	s.replay.waiting++
	s.serving.route(s.next, s.routes.Float64())
	s.next++
	s.expectNext()
}

func (s *service) everySecond() {
	s.wake()
	for _, v := range s.revisions {
		if v.report(); int64(s.replay.now)%tickSeconds == 0 {
			v.tick()
		}
	}
	s.tryToRest()
}

// hold counts pods that take their room, or give it up.
func (s *service) hold(pods int) {
	s.plotHeld()
	s.usage.add(pods, s.replay)
	s.replay.usage.add(pods, s.replay)
}

// fate is how a request's wait ends.
type fate int

const (
	served fate = iota
	// cutOff is a request that begins, and times out while it runs.
	cutOff
	// expired is one that times out before it begins.
	expired
	refused
)

// endWait accounts for a request that waits no longer.
func (s *service) endWait(request int, at float64, how fate) {
	s.replay.waiting--
	wait, result := at-s.arrival(request), &s.result
	if result.Starts[request] = s.Requests[request].Arrival + wait; how >= expired {
		result.Starts[request] = math.NaN()
	}
	if s.plotWait(request, wait); s.arrival(request) < s.replay.warmup {
		return
	}
	result.Requests++
	if wait > 0 {
		s.waits = append(s.waits, wait)
	}
	if how >= expired || wait > s.serving.settings.Buffer.WaitTime.Seconds() {
		result.Waited++
	}
	switch how {
	case cutOff, expired:
		result.TimedOut++
	case refused:
		result.Refused++
	}
}

func (s *service) noteFinal() {
	for _, v := range s.revisions {
		s.result.FinalPods += v.asked()
	}
	s.result.FinalReason = s.serving.reason()
}

// summarize adds to a Result's counts the figures that follow from its waits and its pods.
func (r *replay) summarize(result *Result, waits []float64, u usage) (gpuHours float64) {
	result.WaitedPercent = 100 * float64(result.Waited) / float64(max(result.Requests, 1))
	slices.Sort(waits)
	for _, wait := range waits {
		result.WaitedSeconds += wait
	}
	admitted := result.Requests - result.Refused
	if above := admitted - (admitted*99+99)/100; above < len(waits) {
		result.WaitP99Seconds = waits[len(waits)-1-above]
	}
	if result.PeakPods, result.MeanPods = u.peak, float64(u.peak); r.end > r.warmup {
		result.MeanPods = u.podSeconds / (r.end - r.warmup)
	}
	return u.podSeconds / 3600
}
