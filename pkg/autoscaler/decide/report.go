package decide

import (
	"fmt"
	"slices"

	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/auto"
	"github.com/headroom/headroom/pkg/autoscaler/decide/buffer"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

// Report is a decision with its reasons. It is never changed once handed out.
type Report struct {
	// Undecided means that Headroom has failed or has yet to decide. The State is then unknown, not empty.
	Undecided bool
	Stage     Stage
	Pods      Sum
	// Answer is the pods to tell Knative, which applies min-scale and initial-scale by rules of its own.
	Answer int32
	// Steering means that Knative is to get that answer in place of the KPA's.
	Steering bool
	// Fibers is nil unless the Revision has a fiber template and its FiberPool can be read.
	Fibers *Fibers
	// PodsForKPA and FibersForKPA are for the KPAs' next tick.
	PodsForKPA, FibersForKPA Makeup
	State                    State
	// Source is what the Revision passes on to one that takes over its traffic.
	Source inherit.Source

	// OwedReadiness means that its hold is over, and that Knative would no longer turn it Ready as it would have without one.
	OwedReadiness bool
	// RemovesPods means that its pods are to go although Knative still waits for them to start.
	RemovesPods bool
	Release     Release
	// HomeClaim ranks a fiber Revision's homes for the book of nodes.
	HomeClaim ledger.Claim
	// RetryOver means that the pods of a retry have had their time.
	RetryOver bool
	// Pace maps the Route of each gradual rollout that follows the pods to the fraction of it that may have moved.
	Pace map[string]float64
	// Stopped means that those rollouts may have to wait for long.
	Stopped bool
	// Least, if set, is the most that Knative is to keep for min-scale or initial-scale.
	Least *int32
	// WarmFor is the warm-for-percentage whose pods are all ready, or 0.
	WarmFor float64
	Path    Path

	// Waiting says what keeps the Revision unready, if Headroom does.
	Waiting string
	// Pacing says what a paced rollout waits for, if it does.
	Pacing string
	// Room tells of pods that wait for room on the nodes, and of spare pods that give way.
	Room     []string
	Ranks    Ranks
	Outlook  Outlook
	Readings []Reading
	Waits    signals.Waits
	Cost     Cost
	Mode     settings.Mode
	// MayWait is the scale-buffer-wait-percentage that auto works to, or 0.
	MayWait float64
	// IfActive is an estimate of the Report that the Revision would have, and nil unless its mode is observe.
	IfActive *Report
	// IfStock is an estimate of the Report that it would have on stock Knative, and nil unless it is active.
	IfStock *Report
	// Learner is that of scale-buffer: auto, or nil. It is there to be asked, and must not be changed.
	Learner *auto.Learner
	// Notices are the things that hold now and that a user should hear of once.
	Notices []Notice
}

// Release is how a Revision gives pods up.
type Release struct {
	// Quickly is how many may skip their drain, since other pods wait for their room. Its ReplicaSet
	// tries to replace each of those for a moment, so they are no more than the quotas would admit.
	Quickly int32
	// Last means that its last pod is to go now.
	Last bool
}

// Ranks divides a Revision's pods. Its JSON is a format to keep.
type Ranks struct {
	// Firm pods never give way. The first that have a node are these.
	Firm int32 `json:"firm,omitempty"`
	// Spare ones are a buffer's, a warm pod, or a floor's that gives way.
	Spare int32 `json:"spare,omitempty"`
	// Unasked counts the firm pods that it does not ask for, since they would be refused.
	Unasked int32 `json:"unasked,omitempty"`
}

// Makeup tells a KPA which replicas are there by Headroom's doing, so that it does not take them for load.
type Makeup struct {
	// Base is the replicas that are not Spare.
	Base, Spare int32
	// Propped is how many stand whatever the load, or 0 where Headroom would add none to them.
	Propped int32
}

func (f *facts) report(pods size, load inherit.Source, progress inherit.Progress) Report {
	rev, learning := &f.Revision, &f.learning
	r := Report{
		Stage: f.stage, Source: f.passOn(load), State: State{Plan: f.move.plan, Profile: f.storedProfile.Profile, Learned: learning.need.Learned, Untried: f.untried,
			UnusedSince: f.unusedSince(pods), Roomless: f.history.roomless},
		OwedReadiness: f.owesReadiness(), RetryOver: f.retryIsOver(), Pace: f.move.pace.fractions, Stopped: f.move.pace.stopped != "", WarmFor: f.warmth(), Path: f.path.Path,
		Waiting: f.waitingFor(progress), Outlook: f.outlook(), Readings: f.readings(), Waits: f.Waits, Cost: f.cost.Cost, Mode: rev.Settings.Mode,
		Learner: learning.learner,
	}
	if f.move.pace.waits && !r.Stopped {
		r.Pacing = fmt.Sprintf("more pods before the rollout goes on, at most %v after the last one got ready", f.pacePatience())
	}
	if learning.on() {
		r.MayWait = rev.Settings.Buffer.WaitPercent
	}
	r.setPods(f, pods)
	r.Notices = slices.Concat(f.moveNotices(progress), f.retryNotices(), f.gaugeNotices(), limitNotices(pods), r.holdNotices())
	return r
}

func (r *Report) setPods(f *facts, pods size) {
	r.Pods, r.Answer, r.PodsForKPA, r.State.Needed = pods.Sum, pods.answer, f.makeup(pods, f.minScale()), hiddenDemand(pods)
	if rev, total := &f.Revision, pods.Total; max(total, f.minScale()) < rev.MinScale || f.move.fits > 0 && !rev.Initialized {
		r.Least = &total
	}
	r.RemovesPods = pods.Total == 0 && (f.stage == Abandoned || f.withdraws())
	r.Steering = f.steers(pods) || r.RemovesPods
}

func (r *Report) setFibers(f *facts, fibers size, homeDemand int32) {
	r.Fibers, r.FibersForKPA = f.homesOf(fibers, homeDemand), f.makeup(fibers, fibers.ranked[Needed])
	r.Notices = slices.Concat(r.Notices, limitNotices(fibers), fiberNotices(fibers.Sum))
}

// makeup splits a size into spare replicas and the others. Least is min-scale or min-fibers.
func (f *facts) makeup(s size, least int32) Makeup {
	m := Makeup{Base: min(max(s.base(), s.ranked[Needed]), s.Total)}
	// When an idle Revision has released its buffer and min-scale keeps pods, the KPA would take half of those
	// for demand, and the buffer would come back. So they count as propped even then.
	mayBuffer := s.buffered && f.expectsTraffic() && buffer.Enabled(f.Revision.Settings.Buffer) && (s.areFibers || f.stage.in(working))
	if m.Spare = s.Total - m.Base; mayBuffer || s.Buffer+s.Floor > 0 {
		m.Propped = max(least, s.Floor)
	}
	return m
}
