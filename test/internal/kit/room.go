package kit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/internal/kube"
)

// WithDevices gives a template's pods so many devices.
type WithDevices func(servingv1.RevisionTemplateSpec, int64) servingv1.RevisionTemplateSpec

// Devices gives the node so many of a resource that no other test uses.
func (s *Space) Devices(count int) WithDevices {
	name := "example.com/" + s.Namespace
	s.Offer(name, count)
	return func(template servingv1.RevisionTemplateSpec, count int64) servingv1.RevisionTemplateSpec {
		template = *template.DeepCopy()
		template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceName(name): *resource.NewQuantity(count, resource.DecimalSI)}
		return template
	}
}

// Kind is what a waiter is: a Knative Service or a plain Job. It is the resource's name for kubectl.
type Kind string

// The kinds of waiter.
const (
	Neighbour Kind = "ksvc"
	Job       Kind = "job"
)

// Door is where waiters come from, and what each asks for.
type Door struct {
	Space    *Space
	Lives    *Lives
	Template servingv1.RevisionTemplateSpec
	Pods     int32
}

// Waiter is a workload that wants room which spare pods hold.
type Waiter struct {
	Door
	kind Kind
	name string
}

// Send creates a waiter.
func (d Door) Send(kind Kind) Waiter {
	s, w := d.Space, Waiter{d, kind, string(kind) + "-" + rand.String(5)}
	s.Helper()
	template, meta := *d.Template.DeepCopy(), metav1.ObjectMeta{Name: w.name}
	var err error
	if kind == Job {
		template.Spec.RestartPolicy, template.Spec.Containers[0].Name = corev1.RestartPolicyNever, "job"
		_, err = s.Kube.BatchV1().Jobs(s.Namespace).Create(s.Context(), &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
			Parallelism: &d.Pods, Template: corev1.PodTemplateSpec{Spec: template.Spec.PodSpec},
		}}, metav1.CreateOptions{})
	} else {
		service := &servingv1.Service{ObjectMeta: meta}
		template.Annotations = Settings{"min-scale": fmt.Sprint(d.Pods), "initial-scale": fmt.Sprint(d.Pods)}.Annotations()
		// This is its grace period too, so that it leaves without a drain. A forced deletion can crash the node backend's kubelet.
		template.Spec.TimeoutSeconds = ptr.To[int64](1)
		service.Spec.Template = template
		_, err = s.Serving.ServingV1().Services(s.Namespace).Create(s.Context(), service, metav1.CreateOptions{})
	}
	s.Check(err)
	return w
}

// Await returns when the waiter's pods run, with the time from its first being turned away until the last was placed.
func (w Waiter) Await() time.Duration {
	w.Space.Helper()
	return w.Lives.AwaitRoom(w.Space, w.name, w.Pods)
}

// AwaitRoom is Await for any pods whose names begin so. It fails if one was placed that the kubelet then did not run.
func (l *Lives) AwaitRoom(s *Space, prefix string, pods int32) time.Duration {
	s.Helper()
	s.Eventually(Patience, func() error {
		return Equal("the number of running pods of "+prefix, min(len(l.Past(prefix, Running, time.Time{})), int(pods)), int(pods))
	})
	turnedAway, placed := l.TurnedAway(prefix), l.Past(prefix, Placed, time.Time{})
	if turnedAway.IsZero() || len(placed) != int(pods) {
		s.Fatalf("Want %s turned away at first, and then %d pods placed: %v", prefix, pods, l.Of(prefix))
	}
	return slices.MaxFunc(placed, func(a, b Life) int { return a.At[Placed].Compare(b.At[Placed]) }).At[Placed].Sub(turnedAway)
}

// Leave removes the waiter, and returns when its pods are gone.
func (w Waiter) Leave() {
	s := w.Space
	s.Helper()
	s.Run("delete", string(w.kind), w.name)
	s.Eventually(Patience, func() error {
		return Equal("the number of pods of "+w.name+" that are gone", len(w.Lives.Past(w.name, Gone, time.Time{})), len(w.Lives.Of(w.name)))
	})
	// Headroom keeps a quota's room for a minute if a refused pod has not stayed for 5 s, which would make each trial that long.
	s.Check(s.Kube.CoreV1().Events(s.Namespace).DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "reason=FailedCreate"}))
}

// Full is a Service under load whose buffer takes all the room on a node or under a quota.
type Full struct {
	*Space
	Revision string
	Lives    *Lives
	Door     Door
	load     *Load
	since    time.Time
}

// fullPods is the size of a Full Service. Its load needs one or two of them.
const fullPods = 4

// Fill deploys the template as a Full Service.
func (s *Space) Fill(template servingv1.RevisionTemplateSpec, inQuota bool) *Full {
	s.Helper()
	f := &Full{Space: s, Lives: s.Lives()}
	template = *template.DeepCopy()
	maps.Copy(template.Annotations, Settings{"scale-buffer": fmt.Sprint(fullPods), "max-scale": fmt.Sprint(fullPods), "panic-window-percentage": "40"}.Annotations())
	if inQuota {
		// Headroom keeps one place empty for the next Revision, so it is a waiter's second pod that is refused.
		s.Quota(fullPods + 1)
		f.Door = Door{s, f.Lives, Sleeper(0, nil), 2}
	} else {
		withDevices, other := s.Devices(fullPods), s.Space()
		template, f.Door = withDevices(template, 1), Door{other, other.Lives(), withDevices(Sleeper(0, nil), 1), 1}
	}
	f.Revision = s.Deploy(template)
	s.AwaitServing(f.Revision)
	s.Eventually(Patience, s.Has(f.Revision, fullPods))
	f.since, f.load = time.Now(), s.Load(Name, 5, 180*time.Millisecond)
	return f
}

// AwaitFull waits until the buffer has the room, and the activators have had the time to probe and use its new pods.
func (f *Full) AwaitFull() {
	f.Helper()
	f.Eventually(Patience, f.Has(f.Revision, fullPods))
	time.Sleep(3 * time.Second)
	// If one pod goes just as another is admitted, Kubernetes can miss the latter until its recount of every five minutes.
	quotas := f.Kube.CoreV1().ResourceQuotas(f.Namespace)
	f.Eventually(Patience, func() error {
		quota, err := quotas.Get(f.Context(), "limit", metav1.GetOptions{})
		if err == nil && quota.Status.Used.Pods().Value() < fullPods {
			f.Logf("The quota counts %v of %d pods, which is put right", quota.Status.Used.Pods(), fullPods)
			quota.Status.Used[corev1.ResourcePods] = *resource.NewQuantity(fullPods, resource.DecimalSI)
			_, err = quotas.UpdateStatus(f.Context(), quota, metav1.UpdateOptions{})
		}
		return kube.IgnoreNotFound(err)
	})
}

// Finish waits until the buffer is back and no other pod of its Revision is left. It returns the harm that giving way has done.
func (f *Full) Finish() error {
	f.Helper()
	f.Eventually(Patience, func() error {
		pods := Must(kube.List[corev1.Pod](f.Context(), f.Kube.CoreV1().Pods(f.Namespace), "serving.knative.dev/revision="+f.Revision))
		return errors.Join(f.Has(f.Revision, fullPods)(), Equal("the number of its pods", len(pods), fullPods))
	})
	results := f.load.Stop()
	f.Logf("The Service that gave way: %v", results)
	return errors.Join(
		Equal("the number of failed requests", len(results.Failed()), 0), Equal("having had requests", len(results) > 0, true),
		Equal("having been refused a pod", !f.Lives.Refused(f.Revision).IsZero(), false), f.StayedReady(f.Revision, f.since), f.Lives.ExitedWell(f.Space, f.Revision))
}

// StayedReady returns an error if the Revision has been anything but Ready since a time.
func (s *Space) StayedReady(revision string, since time.Time) error {
	for _, m := range s.History(revision, since) {
		if !m.Ready {
			return fmt.Errorf("%s was unready at %s: %s", revision, m.At.UTC().Format("15:04:05.0"), m.Reason)
		}
	}
	return nil
}

// ExitedWell waits until the pods that have left a Revision are gone. It returns an error unless there are some, and each one's program ended by itself.
func (l *Lives) ExitedWell(s *Space, revision string) error {
	s.Helper()
	var left []Life
	s.Eventually(Patience, func() error {
		left = l.Left(revision)
		if i := slices.IndexFunc(left, func(life Life) bool { return !life.Took(Gone) }); i >= 0 {
			return fmt.Errorf("a pod is left over: %v", left[i])
		}
		return nil
	})
	problems := []error{Equal("having lost a pod", len(left) > 0, true)}
	for _, life := range left {
		if !life.Took(Exited) {
			problems = append(problems, fmt.Errorf("a pod went before its program was seen to exit: %v", life))
		} else if life.ExitCode != 0 {
			problems = append(problems, fmt.Errorf("a program exited with %d: %v", life.ExitCode, life))
		}
	}
	return errors.Join(problems...)
}
