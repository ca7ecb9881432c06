package kit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/internal/kube"
)

// Step is something that happens to a pod once.
type Step string

// The steps. A quick release on a node is Relabelled, Stopped, Exited and Gone. Under a full quota it is Deleted and Uncharged.
const (
	Created    Step = "created"
	Rejected   Step = "rejected"
	Placed     Step = "placed"
	Running    Step = "running"
	Relabelled Step = "relabelled"
	Stopped    Step = "image changed"
	Exited     Step = "exited"
	Deleted    Step = "deleted"
	Uncharged  Step = "grace cut"
	Gone       Step = "gone"
)

// Life is when a pod was first seen to have taken each step.
type Life struct {
	Pod string
	At  map[Step]time.Time
	// ExitCode is that of its first container, once that has Exited.
	ExitCode int32
}

// Took reports whether the pod has taken the step.
func (l Life) Took(step Step) bool { return !l.At[step].IsZero() }

func (l Life) String() string {
	text := l.Pod + ":"
	for _, step := range slices.SortedFunc(maps.Keys(l.At), func(a, b Step) int { return l.At[a].Compare(l.At[b]) }) {
		text += fmt.Sprintf(" %s %s,", step, l.At[step].UTC().Format("15:04:05.0"))
	}
	return strings.TrimSuffix(text, ",")
}

// Lives is what has happened to a namespace's pods. It is fed by watches, since the API keeps only whole seconds.
type Lives struct {
	mu   sync.Mutex
	pods map[string]*Life
	// refused is when each ReplicaSet or Job first failed to create a pod.
	refused map[string]time.Time
}

// Lives records until the test ends.
func (s *Space) Lives() *Lives {
	l := &Lives{pods: map[string]*Life{}, refused: map[string]time.Time{}}
	pods := kube.NewCache[corev1.Pod]("pods", s.Kube.CoreV1().Pods(s.Namespace), metav1.ListOptions{})
	pods.OnChange(func(pod *corev1.Pod) { l.note(pod, pods.Get(pod.Namespace, pod.Name) == nil) })
	events := kube.NewCache[corev1.Event]("events", s.Kube.CoreV1().Events(s.Namespace), metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
	events.OnChange(func(event *corev1.Event) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.refused[event.InvolvedObject.Name] = cmp.Or(l.refused[event.InvolvedObject.Name], time.Now())
	})
	go pods.Run(s.Context())
	go events.Run(s.Context())
	s.Cleanup(func() {
		if s.Failed() {
			for _, life := range l.Of("") {
				s.Logf("%v", life)
			}
		}
	})
	return l
}

func (l *Lives) note(pod *corev1.Pod, gone bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	life := cmp.Or(l.pods[pod.Name], &Life{Pod: pod.Name, At: map[Step]time.Time{}})
	l.pods[pod.Name] = life
	program := pod.Spec.Containers[0]
	var exit *corev1.ContainerStateTerminated
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == program.Name {
			exit = cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		}
	}
	if exit != nil && !life.Took(Exited) {
		life.ExitCode = exit.ExitCode
	}
	for step, taken := range map[Step]bool{
		Created:    true,
		Rejected:   slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }),
		Placed:     pod.Spec.NodeName != "",
		Running:    pod.Status.Phase == corev1.PodRunning,
		Relabelled: pod.Labels[serving.RevisionUID] == "released",
		Stopped:    program.Image != Image("sleeper"),
		Exited:     exit != nil,
		Deleted:    pod.DeletionTimestamp != nil,
		Uncharged:  ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 1,
		Gone:       gone,
	} {
		if taken && !life.Took(step) {
			life.At[step] = time.Now()
		}
	}
}

// Of returns the lives of the pods whose names begin so, the oldest first.
func (l *Lives) Of(prefix string) (lives []Life) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, life := range l.pods {
		if strings.HasPrefix(name, prefix) {
			lives = append(lives, Life{name, maps.Clone(life.At), life.ExitCode})
		}
	}
	slices.SortFunc(lives, func(a, b Life) int { return a.At[Created].Compare(b.At[Created]) })
	return lives
}

// Past returns those of them that have taken a step since a time.
func (l *Lives) Past(prefix string, step Step, since time.Time) []Life {
	return slices.DeleteFunc(l.Of(prefix), func(life Life) bool { return !life.At[step].After(since) })
}

// Left returns those of them that ran, and have been taken out of service in any way.
func (l *Lives) Left(prefix string) []Life {
	return slices.DeleteFunc(l.Of(prefix), func(life Life) bool {
		return !life.Took(Running) || !life.Took(Relabelled) && !life.Took(Deleted) && !life.Took(Gone)
	})
}

// TurnedAway returns when a quota first refused such a pod, or the scheduler first rejected one. It is zero if neither has.
func (l *Lives) TurnedAway(prefix string) time.Time {
	var times []time.Time
	for _, life := range l.Past(prefix, Rejected, time.Time{}) {
		times = append(times, life.At[Rejected])
	}
	if refused := l.Refused(prefix); !refused.IsZero() {
		times = append(times, refused)
	}
	if times == nil {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// Refused returns when a ReplicaSet or Job whose name begins so first failed to create a pod, or zero.
func (l *Lives) Refused(prefix string) (first time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, at := range l.refused {
		if strings.HasPrefix(name, prefix) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}
