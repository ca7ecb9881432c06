//go:build e2e

package chaos

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

// death is a moment in a quick release at which the leader is killed.
type death struct {
	// It is killed after one step, and must not have got to the next, if Headroom has one to take.
	after, before kit.Step
	// frozenAt is an earlier step from which it stands still, where it would otherwise be quicker than the test.
	frozenAt kit.Step
}

func TestAQuickReleaseOutlivesItsAutoscaler(t *testing.T) {
	kit.Connect(t).Install().Replicate(2, buckets)
	for _, room := range []struct {
		name    string
		inQuota bool
		deaths  []death
	}{
		{"on a node", false, []death{
			{after: kit.Relabelled, before: kit.Stopped},
			{after: kit.Stopped, before: kit.Deleted},
			{after: kit.Exited, before: kit.Deleted, frozenAt: kit.Stopped},
		}},
		{"under a quota", true, []death{{after: kit.Deleted, before: kit.Uncharged}, {after: kit.Uncharged}}},
	} {
		t.Run(room.name, func(t *testing.T) {
			full := kit.Connect(t).Space().Fill(kit.Sleeper(0, nil, "-shutdown=3s"), room.inQuota)
			for _, d := range room.deaths {
				d.strike(t, full)
			}
			full.Check(full.Finish())
		})
	}
}

func (d death) strike(t *testing.T, full *kit.Full) {
	full.AwaitAutoscaler()
	full.AwaitFull()
	leader, start := full.Leader(full.Revision, buckets), time.Now()
	signal := full.Signaller(kit.System, leader, "autoscaler")
	// Eventually looks too seldom for this.
	await := func(step kit.Step) kit.Life {
		for ; time.Since(start) < patience; time.Sleep(5 * time.Millisecond) {
			if lives := full.Lives.Past(full.Revision, step, start); len(lives) > 0 {
				return lives[0]
			}
		}
		t.Fatalf("No pod took the step %q", step)
		return kit.Life{}
	}
	waiter := full.Door.Send(kit.Neighbour)
	if d.frozenAt != "" {
		await(d.frozenAt)
		signal("SIGSTOP")
	}
	pod := await(d.after).Pod
	signal("SIGKILL")
	if life := full.Lives.Of(pod)[0]; life.Took(d.before) {
		t.Errorf("The kill came too late for the step %q: %v", d.after, life)
	}
	// A new Pod has no back-off, which would grow with each kill.
	full.Check(full.Kube.CoreV1().Pods(kit.System).Delete(t.Context(), leader, *metav1.NewDeleteOptions(0)))

	waited := waiter.Await()
	// While the waiter stays, since its leaving could set off what a new leader must do by itself.
	full.Check(full.Lives.ExitedWell(full.Space, full.Revision))
	t.Logf("Killed after %q: the neighbour is placed after %.0f s. %v", d.after, waited.Seconds(), full.Lives.Of(pod)[0])
	waiter.Leave()
}
