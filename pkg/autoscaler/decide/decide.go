// Package decide sizes one Revision. It has no lock, client, clock or logger: all that it
// knows is in a Snapshot and its Memory. docs/dev/architecture.md has a glossary of its words.
package decide

import (
	"slices"
	"time"

	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

// facts are what every step and rule may read: the Snapshot, and the Memory as far as it has been brought up to date.
// Only Decide assigns to them. A step returns its own part of the Memory, and a rule its Limits.
type facts struct {
	Snapshot
	Memory
	now time.Time
}

// Decision is the size that a Revision would have if there were room, with its Claim on that room.
type Decision struct {
	Report
	Claim ledger.Claim

	facts *facts
	pods  size
}

// Decide returns the size that a Revision wants, with its reasons, and the Memory for the next call. It changes
// neither argument. The ledger then answers the Decision's Claim, and Within cuts the size to that.
func Decide(s Snapshot, m Memory, now time.Time) (Decision, Memory) {
	f := &facts{s, m, now}

	f.history = f.history.follow(f)
	f.stage = f.nextStage()
	f.timetable = f.timetable.follow(f)
	f.path = f.path.follow(f)
	f.learning = f.learning.follow(f)

	load := f.ownLoad()
	f.Traffic = f.trafficWith(load)
	f.move = f.move.followRoutes(f)
	f.untried = f.nextUntried()
	f.serviceLoad = f.nextServiceLoad()
	f.learning = f.learning.inherit(f)
	progress := f.progress()
	f.move = f.move.advance(f, progress)
	f.move.pace = f.move.pace.follow(f)
	f.move.plan.WentBack = len(f.move.pace.fractions) > 0 && f.history.timesOut

	f.stage = f.nextStage() // The move may have begun a hold, or ended one.
	f.cession, f.stage = f.cession.follow(f)
	f.cost = f.cost.follow(f)
	f.storedProfile = f.storedProfile.follow(f)

	pods := f.sizeOf(f.pods())
	report := f.report(pods, load, progress)
	next := f.Memory
	next.ofPods, next.claim, next.recalled = pods.remember(f), f.claimFor(pods), false
	if r, ok := f.fibers(); ok {
		fibers := f.sizeOf(r)
		next.ofFibers, next.homeDemand = fibers.remember(f), f.homeDemandNow(&r)
		report.HomeClaim = f.homeClaim(fibers, next.homeDemand)
		report.setFibers(f, f.onNodes(fibers), next.homeDemand)
	}
	return Decision{report, next.claim, f, pods}, next
}

// Within returns the Report of a Decision whose Claim has been answered.
func (d Decision) Within(allowance ledger.Allowance) Report {
	f, report, pods := d.facts, d.Report, d.pods
	if limits := f.roomLimits(pods, allowance.Pods(d.Claim), allowance.Cause); limits != nil {
		pods = f.fold(pods.replicas, slices.Concat(pods.limits, limits))
		report.setPods(f, pods)
	}
	report.Notices = slices.Concat(podNotices(pods.Sum), report.Notices)
	d.explainRoom(&report, allowance)
	report.Release = f.release(d.pods, pods.Total, allowance)
	report.Steering = report.Steering || report.Release.Last
	if limits := f.keptWhileActivating(&report); limits != nil {
		report.Pods = f.fold(pods.replicas, slices.Concat(pods.limits, limits)).Sum
	}
	firm := d.Claim.Keeping(f.Revision.Pods.Ready + f.Revision.Pods.Starting).Firm()
	report.Ranks = Ranks{Firm: min(firm, pods.Total), Spare: max(pods.Total-firm, 0), Unasked: max(firm-pods.Total, 0)}
	return report
}
