// Package rollout reads and edits the schedule of a gradual rollout. Knative keeps it in an annotation of the
// Route's Ingress, and reads it back on each pass. The format is Knative's own, so an edit keeps all that it does not know.
package rollout

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"time"

	"knative.dev/serving/pkg/reconciler/route/traffic"
)

// A lease is how long Knative's timer stays stopped without a further edit, beyond one of its own steps.
const (
	// Lease is for a rollout that goes on.
	Lease = time.Minute
	// LongLease is for one whose next step would fail requests.
	LongLease = time.Hour
)

// Read returns the schedule of each target, or none if the text is not a schedule that Knative would follow.
func Read(text string) []*traffic.ConfigurationRollout {
	var schedule traffic.Rollout
	if json.Unmarshal([]byte(text), &schedule) != nil || slices.Contains(schedule.Configurations, nil) || !schedule.Validate() {
		return nil
	}
	for _, target := range schedule.Configurations {
		if slices.ContainsFunc(target.Revisions, func(r traffic.RevisionRollout) bool { return r.Percent < 0 || r.Percent > 100 || r.RevisionName == "" }) {
			return nil
		}
	}
	return schedule.Configurations
}

// Towards returns the Revision to which a target's traffic is moving, or "" if it is at rest.
func Towards(target *traffic.ConfigurationRollout) string {
	if len(target.Revisions) < 2 {
		return ""
	}
	return target.Revisions[len(target.Revisions)-1].RevisionName
}

// Pace gives a Revision at least a fraction of each target that is moving to it, and stops Knative's timer for a lease.
func Pace(text, revision string, fraction float64, lease time.Duration, now time.Time) string {
	return edit(text, revision, func(target *traffic.ConfigurationRollout) {
		const tolerance = 1e-9
		newest := &target.Revisions[len(target.Revisions)-1]
		step := int(math.Floor(min(fraction, 1)*float64(target.Percent)+tolerance)) - newest.Percent
		// As in Knative's own steps, the newest of the others gives first.
		for i := len(target.Revisions) - 2; i >= 0 && step > 0; i-- {
			moved := min(step, target.Revisions[i].Percent)
			target.Revisions[i].Percent -= moved
			newest.Percent, step = newest.Percent+moved, step-moved
		}
		timer := &target.StepParams
		if left := time.Unix(0, timer.NextStepTime).Sub(nextStep(timer, now)); left < lease/2 || left > 2*lease {
			timer.NextStepTime = nextStep(timer, now).Add(lease).UnixNano()
		}
	})
}

// Rewind leaves a Revision the 1% with which Knative begins, and gives the rest to the oldest. Between two Revisions, no cut can then make Knative's controller panic.
func Rewind(text, revision string) string {
	return edit(text, revision, func(target *traffic.ConfigurationRollout) {
		newest := &target.Revisions[len(target.Revisions)-1]
		surplus := max(newest.Percent-1, 0)
		newest.Percent, target.Revisions[0].Percent = newest.Percent-surplus, target.Revisions[0].Percent+surplus
	})
}

// Cut lowers the Route's own target to a percentage, as Knative would. Its controller panics if that takes all
// of the oldest Revision's share, and does so again at each start until the schedule has been changed for it.
func Cut(text, revision string, percent int) string {
	return edit(text, revision, func(target *traffic.ConfigurationRollout) {
		cut := target.Percent - percent
		if target.Tag != "" || percent <= 1 || cut < target.Revisions[0].Percent {
			return
		}
		for i := range target.Revisions {
			taken := min(cut, target.Revisions[i].Percent)
			target.Revisions[i].Percent, cut = target.Revisions[i].Percent-taken, cut-taken
		}
		target.Percent, target.StepParams.StepSize = percent, min(target.StepParams.StepSize, percent)
	})
}

// Release lets Knative's timer go on with the targets that are moving to a Revision.
func Release(text, revision string, now time.Time) string {
	return edit(text, revision, func(target *traffic.ConfigurationRollout) {
		target.StepParams.NextStepTime = min(target.StepParams.NextStepTime, nextStep(&target.StepParams, now).UnixNano())
	})
}

func nextStep(timer *traffic.RolloutParams, now time.Time) time.Time {
	return now.Add(time.Duration(timer.StepDuration))
}

// edit returns the same text unless there is a change. It leaves a target alone until Knative has scheduled its steps.
func edit(text, revision string, change func(*traffic.ConfigurationRollout)) string {
	var document map[string]any
	decoder := json.NewDecoder(bytes.NewBufferString(text))
	decoder.UseNumber() // A float would round the times.
	targets := Read(text)
	if decoder.Decode(&document) != nil {
		return text
	}
	stored, _ := document["configurations"].([]any)
	changed := false
	for i, target := range targets {
		timer, before := target.StepParams, slices.Clone(target.Revisions)
		if Towards(target) != revision || timer.StepSize <= 0 || timer.StepDuration <= 0 || timer.NextStepTime <= 0 {
			continue
		}
		if change(target); target.StepParams == timer && slices.Equal(target.Revisions, before) {
			continue
		}
		if len(stored) != len(targets) || !store(stored[i], target) {
			return text
		}
		changed = true
	}
	edited, err := json.Marshal(document)
	// Go matches keys whatever their case, so the edit may have missed the ones that were read.
	if !changed || err != nil || len(Read(string(edited))) != len(targets) {
		return text
	}
	return string(edited)
}

// store writes a target's percentages and its next step into its JSON, and returns false if that has another form.
func store(into any, target *traffic.ConfigurationRollout) bool {
	object, _ := into.(map[string]any)
	revisions, _ := object["revisions"].([]any)
	timer, _ := object["stepParams"].(map[string]any)
	if len(revisions) != len(target.Revisions) || timer["nextStepTime"] == nil {
		return false
	}
	var kept []any
	for i, r := range target.Revisions {
		revision, _ := revisions[i].(map[string]any)
		if revision == nil {
			return false
		}
		if revision["percent"] = r.Percent; r.Percent > 0 || i == len(revisions)-1 {
			kept = append(kept, revision)
		}
	}
	object["revisions"], object["percent"] = kept, target.Percent
	timer["nextStepTime"], timer["stepSize"] = target.StepParams.NextStepTime, target.StepParams.StepSize
	return true
}
