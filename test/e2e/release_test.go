//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

const (
	// How long a pod may wait for a spare pod's room, if that pod's program exits at once.
	onANode, underAQuota = 8 * time.Second, 15 * time.Second
	// slowExit makes the sleeper take shutdown to exit, with 0 unless it is killed meanwhile.
	shutdown, slowExit = 3 * time.Second, "-shutdown=3s"
	drain              = 30 * time.Second
)

// wantWithin logs how long pods have waited for room, and fails if one has for longer than the limit.
func wantWithin(t *testing.T, who kit.Kind, limit time.Duration, waits ...time.Duration) {
	t.Helper()
	sorted := slices.Sorted(slices.Values(waits))
	median, longest := (sorted[(len(sorted)-1)/2]+sorted[len(sorted)/2])/2, sorted[len(sorted)-1]
	t.Logf("A %s is placed after %.1f s (%.1f to %.1f in %d)", who, median.Seconds(), sorted[0].Seconds(), longest.Seconds(), len(waits))
	if longest > limit {
		t.Errorf("Want at most %v: %v", limit, waits)
	}
}

// takeRoom has waiters of each kind take a loaded Service's spare room in turn.
func takeRoom(t *testing.T, full *kit.Full, times int, limit time.Duration, kinds ...kit.Kind) {
	t.Helper()
	waits := map[kit.Kind][]time.Duration{}
	for _, kind := range slices.Repeat(kinds, times) {
		full.AwaitFull()
		waiter := full.Door.Send(kind)
		waits[kind] = append(waits[kind], waiter.Await())
		waiter.Leave()
	}
	for _, kind := range kinds {
		wantWithin(t, kind, limit, waits[kind]...)
	}
	full.Check(full.Finish())
}

// eachRoom runs a test on a node and under a quota. Each runs alone, since other pods would slow the kubelet.
func eachRoom(t *testing.T, template servingv1.RevisionTemplateSpec, test func(t *testing.T, full *kit.Full, inQuota bool)) {
	for name, inQuota := range map[string]bool{"on a node": false, "under a quota": true} {
		t.Run(name, func(t *testing.T) { test(t, alone(t).Fill(template, inQuota), inQuota) })
	}
}

func TestRoomIsBackInSeconds(t *testing.T) {
	long(t)
	eachRoom(t, kit.Sleeper(0, nil), func(t *testing.T, full *kit.Full, inQuota bool) {
		takeRoom(t, full, *trials, map[bool]time.Duration{false: onANode, true: underAQuota}[inQuota], kit.Neighbour, kit.Job)
	})
}

// The activator takes Roomy's pods in turn, so the one that goes has requests to the last.
func TestAReleasedProgramFinishesItsShutdown(t *testing.T) {
	long(t)
	template := kit.Roomy(nil)
	template.Spec.Containers[0].Args = append(template.Spec.Containers[0].Args, slowExit)
	eachRoom(t, template, func(t *testing.T, full *kit.Full, inQuota bool) {
		takeRoom(t, full, *trials, map[bool]time.Duration{false: onANode + shutdown, true: underAQuota}[inQuota], kit.Neighbour)
	})
}

func TestRoomIsBackWithoutTheActivator(t *testing.T) {
	long(t)
	template := kit.Sleeper(0, kit.Settings{"target-burst-capacity": "0"})
	*template.Spec.ContainerConcurrency = 0
	full := alone(t).Fill(template, false)
	full.Run("wait", "serverlessservice/"+full.Revision, "--timeout=1m", "--for=jsonpath={.spec.mode}=Serve")
	takeRoom(t, full, 1, onANode, kit.Neighbour, kit.Job)
}

func TestAWarmPodGivesWayForGood(t *testing.T) {
	long(t)
	s := alone(t) // Other tests' pods would slow the kubelet.
	other, withDevices, lives := s.Space(), s.Devices(1), s.Lives()
	warm := s.Deploy(withDevices(kit.Roomy(kit.Settings{"keep-warm": "2h"}), 1))
	s.AwaitServing(warm)
	s.Check(s.Get(s.Context(), kit.Name, 0).Err)
	start := time.Now()
	// Stock would be at zero after the window of 10 s and a grace period of 30 s.
	s.Consistently(time.Minute, s.Has(warm, 1))

	job := kit.Door{Space: other, Lives: other.Lives(), Template: withDevices(kit.Sleeper(0, nil), 1), Pods: 1}.Send(kit.Job)
	wantWithin(t, kit.Job, onANode, job.Await())
	// As the pod leaves it, its ReplicaSet makes another, which goes when the count falls a moment later.
	gaveWay := lives.Of(warm)[0].At[kit.Relabelled].Add(2 * time.Second)
	staysAway := func() error {
		return errors.Join(s.Has(warm, 0)(), s.Serves(warm, 100), kit.Equal("the number of new pods", len(lives.Past(warm, kit.Created, gaveWay)), 0))
	}
	s.Consistently(20*time.Second, staysAway)
	job.Leave()
	s.Consistently(20*time.Second, staysAway)
	s.Check(errors.Join(s.StayedReady(warm, start), lives.ExitedWell(s, warm), s.Get(s.Context(), kit.Name, 0).Err))
}

const fixedImages = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}]
  validations:
  - message: images are fixed
    expression: object.spec.containers.map(c, c.image) == oldObject.spec.containers.map(c, c.image)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`

func TestAPodDrainsWhereItsImageMayNotChange(t *testing.T) {
	long(t)
	s := together(t)
	policy := fmt.Sprintf(fixedImages, s.Namespace)
	s.Pipe(policy, "apply", "-f", "-")
	t.Cleanup(func() { s.Pipe(policy, "delete", "-f", "-") })
	full := s.Fill(kit.Sleeper(0, nil, slowExit), false)
	s.Eventually(patience, func() error {
		_, err := kit.TryKubectl("", "-n", s.Namespace, "set", "image", "pod/"+full.Lives.Of(full.Revision)[0].Pod, "user-container=other", "--dry-run=server")
		return kit.Contains("the answer to a change of image", fmt.Sprint(err), "images are fixed")
	})
	takeRoom(t, full, 1, onANode+drain+shutdown, kit.Job)
	for _, life := range full.Lives.Left(full.Revision) {
		if life.At[kit.Exited].Sub(life.At[kit.Deleted]) < drain {
			t.Errorf("It did not drain: %v", life)
		}
	}
}

// As a pod is released its ReplicaSet makes another, which must not settle on the GPU that is free.
func TestALargePodGetsAFreeGPUAndASpareOne(t *testing.T) {
	long(t)
	s := alone(t)
	other, withDevices := s.Space(), s.Devices(3)
	spare := s.Deploy(withDevices(kit.Sleeper(0, kit.Settings{"scale-buffer": "2"}), 1))
	door := kit.Door{Space: other, Lives: other.Lives(), Template: withDevices(kit.Sleeper(0, nil), 2), Pods: 1}
	var waits []time.Duration
	for range *trials {
		s.Eventually(patience, s.Has(spare, 2))
		time.Sleep(10 * time.Second)
		job := door.Send(kit.Job)
		waits = append(waits, job.Await())
		job.Leave()
	}
	wantWithin(t, kit.Job, onANode, waits...)
}

func TestRoomIsBackWithStocksRights(t *testing.T) {
	long(t)
	c := kit.Connect(t)
	c.RemoveManifests()
	c.RemoveSidecar()
	c.Kubectl("-n", kit.System, "rollout", "restart", "deployment/autoscaler")
	c.SetImage(kit.Headroom)
	takeRoom(t, c.Space().Fill(kit.Sleeper(0, nil), false), 1, onANode, kit.Neighbour, kit.Job)
}
