package kit

import (
	"fmt"
	"time"
)

// Rollout is the outcome of the reference rollout.
type Rollout struct {
	Revision string
	// Results are the requests of the minute after the change.
	Results   Results
	MostAsked int32
	// Took is the time until the Service was ready on the new Revision.
	Took time.Duration
}

// ReferenceRollout replaces a Revision of 15 pods that take 5 s to start and
// serve one request at a time, under 10 requests a second of 1 s each. Only the old Revision gets the settings.
func (s *Space) ReferenceRollout(window time.Duration, old Settings) Rollout {
	s.Helper()
	// Whatever the stable window, the panic window is Knative's default of 6 s.
	windows := Settings{"window": window.String(), "panic-window-percentage": fmt.Sprint(600 / window.Seconds())}
	s.Logf("Starting 15 pods, then filling the stable window of %v", window)
	_, load := s.Busy(Sleeper(5*time.Second, windows.With(old)), 15, 10)
	s.Logf("Rolling out a new Revision under load")
	start := time.Now()
	r := Rollout{Revision: s.Deploy(Sleeper(5*time.Second, windows))}
	end := time.AfterFunc(time.Minute, load.stop)
	defer end.Stop()
	s.Eventually(2*Patience, func() error { return s.Serves(r.Revision, 100) })
	r.Took = time.Since(start)
	s.Logf("The new Revision has the traffic after %.0f s, with %d pods ready", r.Took.Seconds(), s.PodsWhenReady(r.Revision))
	r.Results = load.Wait().Between(start, time.Minute)
	r.MostAsked = s.MostAsked(r.Revision, start)
	return r
}
