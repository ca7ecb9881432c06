package decide

import (
	"cmp"
	"time"

	"github.com/headroom/headroom/internal/base/plausible"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

const (
	// profilePeriod is how long a Profile must have differed from the stored one to be worth a write.
	profilePeriod = 30 * time.Minute
	// leadMargin covers the least that a pod takes beyond its start-up: a tick, its scheduling, and a probe at Kubernetes' default period.
	leadMargin = 15 * time.Second
)

// KnownProfile returns what is known of the workload before the Revision has measured it: what is stored, or else its predecessor's.
func (s *Surroundings) KnownProfile() signals.Profile {
	return s.Revision.Stored.KnownProfile().Or(s.Traffic.InheritedProfile())
}

// KnownProfile returns the stored Profile. A State from a release without Profiles has the duration that auto had learned.
func (s State) KnownProfile() signals.Profile {
	if s.Profile != (signals.Profile{}) {
		return s.Profile // Where that has no duration yet, auto's is only a first impression.
	}
	learned := time.Duration(min(s.Learned.ServiceSeconds, plausible.LongestRequest.Seconds()) * float64(time.Second))
	return signals.Profile{Usual: learned, Longest: learned}
}

// storedProfile is the Profile in the State. Each change costs a write, so it follows the measured one only in leaps.
type storedProfile struct {
	signals.Profile
	// outdatedAt is since when the measured one has been far from it.
	outdatedAt time.Time
	// timed means that it has been compared with more than a first impression of the requests.
	timed bool
}

func (s storedProfile) follow(f *facts) storedProfile {
	if !Mends(f.Revision.Settings) {
		return storedProfile{}
	}
	measured := f.goodProfile()
	if !f.Timed && f.InFlight > 0 {
		// An impression is stored only for want of better, once the requests have ended: a rarely called Revision may get no more.
		measured = signals.Profile{Startup: measured.Startup}.Or(s.Profile)
	}
	firstKnown := s.Usual == 0 && measured.Usual > 0 || s.Startup == 0 && measured.Startup > 0
	s.outdatedAt = since(s.outdatedAt, !s.Near(measured), f.now)
	// In a move the State is written anyway, and the Revision's own terms take the place of its predecessor's.
	due := f.Timed && !s.timed || f.move.plan.Active() || f.InFlight > 0 && f.lasted(s.outdatedAt) >= profilePeriod
	if s.timed = s.timed || f.Timed; firstKnown || due && !s.outdatedAt.IsZero() {
		s.Profile, s.outdatedAt = measured, time.Time{}
	}
	return s
}

// goodProfile leaves out the times of requests that get no answer.
func (f *facts) goodProfile() signals.Profile {
	p := f.Profile
	if f.history.hung {
		p.Usual, p.Longest = f.storedProfile.Usual, f.storedProfile.Longest
	}
	return p
}

// startupTime is how long the Revision takes to serve from zero. Without a measurement it errs towards longer.
func (f *facts) startupTime() time.Duration {
	rev, startup, deadline := &f.Revision, f.Profile.Startup, f.Deployment.ProgressDeadline
	// A fiber Revision can be Ready before its first home is.
	if startup == 0 && f.Spec.InitialScale > 0 && !HasFibers(rev.Settings) && rev.InitializedAt.After(f.Deployment.Created) {
		startup = rev.InitializedAt.Sub(f.Deployment.Created)
	}
	return min(cmp.Or(startup, deadline), cmp.Or(deadline, startup))
}

// leadFor is how early to ask for pods that must be ready at a time. A start-up is a median, so half of all pods are slower.
func leadFor(startup time.Duration) time.Duration { return startup + max(startup/4, leadMargin) }

// DrainTime is how long a queue-proxy stays after its pod was told to stop, at the least.
const DrainTime = auto.DrainTime

// drainTime is how long a busy pod takes to go.
func (f *facts) drainTime() time.Duration { return max(DrainTime, min(f.Profile.Longest, f.Timeout)) }
