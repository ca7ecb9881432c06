package decide

import (
	"time"

	"knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/decide/buffer"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// Memory is all that outlives a decision. Its zero value is that of a Revision about which nothing is known.
type Memory struct {
	// recalled means that an autoscaler has just taken the Revision up.
	recalled      bool
	stage         Stage
	history       history
	timetable     timetable
	learning      learning
	move          move
	backlog       backlog
	cession       cession
	cost          cost
	path          path
	storedProfile storedProfile
	untried       bool
	// serviceLoad is what warm-for-percentage is a percentage of.
	serviceLoad inherit.Load

	// The rest is the outcome of the last decision.
	ofPods, ofFibers sizing
	homeDemand       int32
	claim            ledger.Claim
}

// sizing is the Memory that pods and fibers each have.
type sizing struct {
	// base is the demand, or the floor if that is more.
	demand, base int32
	// bufferCut means that auto wanted more than scale-buffer-max.
	bufferCut bool
	// inUse is the size to keep while data is missing, by Rank.
	inUse [Needed + 1]int32
	rules []rule
}

func (s size) remember(f *facts) sizing {
	cut := s.auto && f.autoSpare(s.replicas, s.base()).Count > f.Revision.Settings.Buffer.Max
	return sizing{demand: s.Demand, base: s.base(), bufferCut: cut, inUse: f.inUse(s), rules: s.rules}
}

// remembered returns what a rule has remembered.
func remembered[R rule](s *sizing) (memory R) {
	for _, r := range s.rules {
		if found, ok := r.(R); ok {
			return found
		}
	}
	return memory
}

// State is the part of the Memory that must outlive an autoscaler. Its JSON is a format to keep.
type State struct {
	Plan    inherit.Plan    `json:"plan,omitzero"`
	Profile signals.Profile `json:"profile,omitzero"`
	// Learned is the memory of scale-buffer: auto.
	Learned auto.Summary `json:"learned,omitzero"`
	// Needed is the pods for the load, while the buffer is cut short. The replica count does not tell them then.
	Needed int32 `json:"needed,omitempty"`
	// Untried means that it is a canary at 0% that has never had traffic, and is kept warm.
	Untried bool `json:"untried,omitempty"`
	// UnusedSince is the Unix time of its last request, while it keeps a pod warm.
	UnusedSince int64 `json:"unusedSince,omitempty"`
	// Roomless means that its first pods have failed, or are about to, for lack of room.
	Roomless bool `json:"roomless,omitempty"`
}

// Learns reports whether scale-buffer: auto is at work.
func (m Memory) Learns() bool { return m.learning.on() }

// WithLearningOf returns the Memory with what scale-buffer: auto has learned in another.
func (m Memory) WithLearningOf(other Memory) Memory {
	m.learning = learning{learner: other.learning.learner}
	return m
}

// Recall returns the Memory with which an autoscaler takes a Revision up.
func Recall(rev Revision, spec scaling.DeciderSpec) Memory {
	// More pods than it started with are not taken back for want of a proof.
	grown := rev.Replicas > max(rev.MinScale, spec.InitialScale, 1) && (rev.Initialized || rev.Stored.Plan.Active())
	h := history{podsWork: grown, roomless: rev.Stored.Roomless}
	if rev.Stored.UnusedSince > 0 {
		h.usedAt = time.Unix(rev.Stored.UnusedSince, 0)
	}
	return Memory{recalled: true, untried: rev.Stored.Untried, move: move{plan: rev.Stored.Plan}, history: h, storedProfile: storedProfile{Profile: rev.Stored.Profile}}
}

// WithoutBuffer returns how many of the replicas that a new autoscaler finds are not spare, by scale-buffer or by an open window.
// It allows for a bound, under which all may look spare. A buffer that is released when idle has some demand under it.
func WithoutBuffer(rev *Revision, replicas int32, now time.Time) int32 {
	left := buffer.Without(rev.Settings.Buffer, replicas)
	if rev.Stored.UnusedSince > 0 && replicas == 1 {
		return 0
	}
	if rev.Settings.Buffer.ReleaseWhenIdle {
		left = max(left, min(replicas, 1))
	}
	if schedule := rev.Settings.Floors.Schedule; schedule != nil {
		for i, o := range (timetable{}).at(now, schedule, leadFor(rev.Pods.Startup), true).openings {
			if o.begun {
				left = min(left, buffer.Without(settings.Buffer{Size: schedule.Windows[i].Buffer, Max: rev.Settings.Buffer.Max}, replicas))
			}
		}
	}
	if !HasFibers(rev.Settings) {
		left = max(left, min(rev.Stored.Needed, replicas))
	}
	return left
}

// hiddenDemand returns the demand, if a new autoscaler would take some of it for the buffer, and otherwise 0.
// That one goes by the replica count, which tells too little once max-scale or a lack of room has cut the buffer short.
func hiddenDemand(s size) int32 {
	if !s.auto && s.Buffer > 0 && s.Total < s.base()+s.Buffer {
		return min(s.Demand, s.Total)
	}
	return 0
}
