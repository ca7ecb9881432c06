package signals

import (
	"math"
	"time"
)

const (
	// durationMemory is the number of requests that their duration is an average of, if they span shortestMemory seconds.
	durationMemory, shortestMemory = 2000, 10
	// alarm is the log-likelihood at which the duration counts as having changed by shiftFactor.
	alarm, shiftFactor = 12, 3.0
	// An average of fewer requests than fewestCompleted follows a change by itself.
	fewestCompleted = 15
	// Requests that take up to slowTolerance times as long as they did are normal load.
	slowTolerance = 2
	// normalDoubling is the seconds in which a slowdown that lasts makes twice the duration normal.
	normalDoubling = 300
)

// Second is the load of one second, and what was there to serve it. Loads are in requests at once.
type Second struct {
	End time.Time
	// InFlight is the mean number of requests that ran or waited.
	InFlight float64
	Arrivals float64
	// Waited is an estimate of how many of the Arrivals found no free replica.
	Waited float64
	// Capacity is how many requests the ready replicas could run at once.
	Capacity float64
	// Offered is how many requests would run if none had to wait.
	Offered float64
	// Slowed is the part of Offered that is there only because requests have become slower, as in an outage of something that they need.
	Slowed float64
	// Duration is the seconds for which a request runs. It is infinite until one has been seen to end.
	Duration float64
	// Timed means that enough requests have ended to rely on the Duration.
	Timed bool
}

// NoneEnded reports whether no request has been seen to end so far.
func (s Second) NoneEnded() bool { return math.IsInf(s.Duration, 1) }

// work is request-seconds of service and the requests that ended meanwhile. Their quotient is a request's duration.
type work struct{ busy, completed float64 }

func (w *work) add(more work) { w.busy, w.completed = w.busy+more.busy, w.completed+more.completed }

func (w work) duration() float64 {
	if w.completed < 0.5 {
		return math.Inf(1)
	}
	return max(w.busy/w.completed, 1e-4)
}

// shift gathers evidence that the duration has changed by a factor (a CUSUM test), and the work since it began to.
type shift struct {
	work
	evidence, seconds, arrivals float64
}

// follow takes a second's work, and reports whether the duration is no longer the given one.
func (s *shift) follow(w work, arrivals, duration, factor float64) bool {
	// A stat that comes a moment late falls into the next second, so it takes three to raise the alarm.
	s.evidence += min(w.busy/duration*(1-1/factor)-w.completed*math.Log(factor), 0.4*alarm)
	if s.evidence <= 0 {
		*s = shift{}
		return false
	}
	s.add(w)
	s.seconds, s.arrivals = s.seconds+1, s.arrivals+arrivals
	// The requests of a burst end only a duration after they came, which is no slowdown.
	return s.evidence > alarm && (factor < 1 || s.seconds > 3*duration)
}

// stopwatch times requests by their counts alone, since stats hold no more. It tells load from backlog, and more requests from slower ones.
type stopwatch struct {
	// work holds decaying sums.
	work
	// recent has a memory of a few requests or seconds.
	recent         work
	slower, faster shift
	last           Second
	// joining is the seconds that are not timed, because new replicas begin on a queue. Nothing tells when
	// the activators find them, and then they are all busy for a while before any request ends.
	joining float64
	// normalDuration is the duration before a slowdown, and 0 outside one.
	normalDuration float64
	// normalLoad is how many requests would run at that duration.
	normalLoad float64
	// catchingUp is the seconds for which requests that have queued may still run.
	catchingUp float64
}

// observe completes the next second. While requests queue, their number says little, but their arrivals and their duration still give the load.
func (w *stopwatch) observe(s Second) Second {
	if w.last.End.IsZero() && s.InFlight > s.Arrivals+1 {
		// After a restart, requests run that have not just arrived. A single one may only have been counted in the second before.
		w.last.InFlight, w.last.Offered = s.InFlight-s.Arrivals, min(s.InFlight, s.Capacity)
	}
	second := work{min(s.InFlight, s.Capacity), w.ended(s)}
	before := w.duration()
	if w.joining--; s.Capacity > w.last.Capacity && w.last.InFlight > w.last.Capacity && (w.last.Timed || before < LostAfter.Seconds()) {
		w.joining = (LostAfter + Life).Seconds() + before
	}
	if w.joining > 0 {
		second = work{}
	}
	keep := math.Exp(-min(s.Arrivals/durationMemory, 1.0/shortestMemory))
	w.work = work{w.busy*keep + second.busy, w.completed*keep + second.completed}
	keep = math.Exp(-min(max(second.completed, 0)/fewestCompleted, 1/LostAfter.Seconds()))
	w.recent = work{w.recent.busy*keep + second.busy, w.recent.completed*keep + second.completed}
	w.watchDuration(second, s.Arrivals, before)

	s.Offered, s.Duration, s.Timed = s.InFlight, w.duration(), w.completed >= fewestCompleted
	if w.catchingUp--; s.InFlight > s.Capacity+1 && s.Timed {
		w.catchingUp = s.Duration + Life.Seconds()
	}
	if (s.InFlight > s.Capacity || w.catchingUp > 0) && !s.NoneEnded() {
		s.Offered = min(serve(w.last.Offered, s.Arrivals, s.Duration), s.InFlight)
	}
	if w.normalDuration *= 1 + math.Ln2/normalDoubling; w.normalDuration >= s.Duration {
		w.normalDuration = 0
	} else if w.normalDuration > 0 {
		w.normalLoad = serve(w.normalLoad, s.Arrivals, w.normalDuration)
		s.Slowed = max(s.Offered-slowTolerance*w.normalLoad, 0)
	}
	w.last = s
	return s
}

// present returns how long a request takes now, given the usual time. It is 0 if that is not known, or has just grown.
func (w *stopwatch) present(usual time.Duration) time.Duration {
	const doubt = 3 // So few requests can be slow by chance.
	recent := lengthOf((w.recent.busy + doubt*usual.Seconds()) / (max(w.recent.completed, 0) + doubt))
	if w.completed < fewestCompleted || w.normalDuration > 0 {
		return 0
	}
	return max(recent, usual)
}

// ended returns how many requests have in the next second. A second's mean lags its arrivals, so those of two seconds are matched with it.
func (w *stopwatch) ended(s Second) float64 {
	return (s.Arrivals+w.last.Arrivals)/2 - (s.InFlight - w.last.InFlight)
}

// serve returns how many requests run a second later, if none waits.
func serve(running, arrivals, duration float64) float64 {
	stay := math.Exp(-1 / duration)
	return running*stay + arrivals*duration*(1-stay)
}

// watchDuration drops the average once it is out of date.
func (w *stopwatch) watchDuration(second work, arrivals, duration float64) {
	// More end than come after any burst, which is no sign of speed unless there is a queue.
	quick := second
	if w.last.InFlight <= w.last.Capacity {
		quick.completed = min(second.completed, arrivals)
	}
	switch {
	case w.completed < fewestCompleted || math.IsInf(duration, 1):
		return
	case w.slower.follow(second, arrivals, duration, shiftFactor):
		if w.normalDuration == 0 {
			w.normalDuration, w.normalLoad = duration, w.slower.arrivals/w.slower.seconds*duration
			w.last.Offered = max(w.last.Offered, w.slower.arrivals-w.slower.completed) // What has queued since is slow too, and so is load.
		}
		w.work = w.slower.work
	case w.faster.follow(quick, arrivals, duration, 1/shiftFactor):
		w.work = w.faster.work
	default:
		return
	}
	w.completed, w.slower, w.faster = max(w.completed, 1), shift{}, shift{}
}
