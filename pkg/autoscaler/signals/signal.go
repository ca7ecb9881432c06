// Package signals turns one Revision's stats into what a decision knows of its load: the averages with their
// age, the Profile of its workload, whether it hangs, and how many requests have waited. It reads no clock.
package signals

import "time"

const (
	// Life is how long a measurement stands. Activators and queue-proxies report every second.
	Life = 1500 * time.Millisecond
	// ReconnectTime is how long activators take to find a new autoscaler.
	ReconnectTime = 15 * time.Second
)

// Signal is a measurement with its age and its source. Its zero value is unknown, which is not the same as no load.
type Signal[T any] struct {
	value T
	// source is empty while the value is unknown.
	source string
	// asOf is when the value was last known to leave nothing out.
	asOf time.Time
}

// Measured returns a known Signal.
func Measured[T any](value T, source string, asOf time.Time) Signal[T] {
	return Signal[T]{value, source, asOf}
}

// Value returns false if the Signal is unknown.
func (s Signal[T]) Value() (T, bool) { return s.value, s.Known() }

// With returns the Signal with a corrected value.
func (s Signal[T]) With(value T) Signal[T] { return Signal[T]{value, s.source, s.asOf} }

// Known reports whether there is a value, however old.
func (s Signal[T]) Known() bool { return s.source != "" }

// Fresh reports whether the value describes the present. Nothing shrinks on a Signal that is not.
func (s Signal[T]) Fresh(now time.Time) bool { return s.Known() && now.Sub(s.asOf) <= Life }

// Lack says what is missing of a Signal that is not fresh.
func (s Signal[T]) Lack() string {
	if !s.Known() {
		return "there are no metrics"
	}
	return "the stats of " + s.source + " have gaps"
}

// Averages are a metric over the stable window and over the panic window.
type Averages struct{ Stable, Panic float64 }

// Signals are what the stats say at one moment.
type Signals struct {
	Profile Profile
	// Timed means that enough requests have ended for the Profile's times to be more than a first impression.
	Timed bool
	// Duration is how long a request takes now. It is 0 while that is unknown or has just grown.
	Duration time.Duration
	// Concurrency includes the requests on terminating pods: each still takes a slot in its activator.
	Concurrency Signal[Averages]
	RPS         Signal[Averages]
	// InFlight is the requests that run or wait now, as far as they are reported.
	InFlight float64
	// LastRequest is when a stat last showed one, or zero.
	LastRequest time.Time
	// Seconds are those that have ended since the last Signals, if the Revision asks for them.
	Seconds []Second
	Waits   Waits
	// Bunching is how much chance makes the arrivals vary: 1 if they are independent, more if they
	// come in bunches, and 0 if they are as even as a metronome's.
	Bunching float64
	// Activators is how many have had requests lately.
	Activators int32
	// Hangs means that requests come, and have stopped ending.
	Hangs bool
	// Answers means that requests have been seen to end in time since then.
	Answers bool
	// Brief means that the windows began after the load did, as after a restart.
	Brief bool
	// Deaf means that some activators may not have found this autoscaler yet.
	Deaf bool
	// Silent means that an activator or the scraper has stopped reporting in the middle of its load.
	Silent bool
	// Unheard means that no stat has ever come.
	Unheard bool
	// Idle means that the windows are empty for a known reason: there are no pods, or every activator has signed off.
	Idle bool
}
