// Package scaleon scrapes the gauges of scale-on. Each pod has a goroutine of its own, so a slow one delays no other.
package scaleon

import (
	"context"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/serving/pkg/apis/serving"

	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

const (
	// period is below the 5 s after which vLLM closes an idle connection.
	period  = 4 * time.Second
	timeout = 2 * time.Second
	// answerLife is how long an answer stands.
	answerLife = period + 2*timeout
	// A pod that no decision has asked about for this long may be gone, and its address another's.
	interestLife = 3 * time.Second
	// failuresToTell is how many scrapes in a row must fail before a user hears of it.
	failuresToTell = 2
)

// Scraper keeps the latest answer of each pod that is asked about.
type Scraper struct {
	ctx  context.Context
	open scrape.OpenMetrics

	mu      sync.Mutex
	targets map[types.UID]*target
}

// target is one pod. The Scraper's lock guards it.
type target struct {
	pod      *corev1.Pod
	gauges   []settings.Gauge
	endpoint settings.Endpoint
	askedAt  time.Time

	// values is as long as gauges, or empty before the first scrape.
	values []value
}

// value is one gauge on one pod: the last number, and why there has been none since.
type value struct {
	number   float64
	at       time.Time
	failures int
	failure  string
}

// NewScraper returns a Scraper whose work ends with the context.
func NewScraper(ctx context.Context) *Scraper {
	s := &Scraper{ctx: ctx, open: openOverHTTP, targets: map[types.UID]*target{}}
	if injected := scrape.From(ctx); injected != nil {
		s.open = injected.OpenMetrics
	}
	return s
}

// Read adds up what the pods have last answered. It never waits for one: they are scraped for as long as it is called.
func (s *Scraper) Read(pods []*corev1.Pod, floors settings.Floors, now time.Time) []decide.Gauge {
	wanted := floors.ScaleOn.Gauges
	sums, all := make([]float64, len(wanted)), make([]decide.Gauge, len(wanted))
	s.mu.Lock()
	defer s.mu.Unlock()
	for n, pod := range pods {
		t := s.targets[pod.UID]
		if t == nil || t.endpoint != floors.Endpoint || !slices.EqualFunc(t.gauges, wanted, sameSeries) {
			t = &target{gauges: wanted, endpoint: floors.Endpoint}
			s.targets[pod.UID] = t
			go s.follow(pod.UID, t, phase(pod, n))
		}
		t.pod, t.askedAt = pod, now
		for i, v := range t.values {
			if now.Sub(v.at) <= answerLife {
				sums[i], all[i].Pods = sums[i]+v.number, all[i].Pods+1
			} else if v.failures >= failuresToTell {
				all[i].Failure = max(all[i].Failure, v.failure)
			}
		}
	}
	for i := range all {
		if all[i].Pods > 0 {
			all[i].Sum = signals.Measured(sums[i], "the pods' gauges", now)
		}
	}
	return all
}

func sameSeries(a, b settings.Gauge) bool {
	return a.Name == b.Name && slices.Equal(a.Labels, b.Labels) && (a.Target == b.Target || a.IsShare() == b.IsShare())
}

func (s *Scraper) follow(uid types.UID, t *target, phase time.Duration) {
	untilNext := func() time.Duration { return time.Until(time.Now().Add(-phase).Truncate(period).Add(period + phase)) }
	timer := time.NewTimer(untilNext())
	defer timer.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-timer.C:
		}
		timer.Reset(untilNext())
		pod, wanted := s.stillWanted(uid, t)
		if !wanted {
			return
		}
		ctx, cancel := context.WithTimeout(s.ctx, timeout)
		answers := ask(ctx, s.open, pod, t.endpoint, t.gauges)
		cancel()
		s.record(t, answers)
	}
}

// phase is when in the period a Revision's nth pod is scraped. Pods that are asked together give a sum of one moment, and cost fewer wake-ups.
func phase(pod *corev1.Pod, n int) time.Duration {
	const phases, together = 16, 64
	hash := crc32.ChecksumIEEE([]byte(pod.Namespace + "/" + pod.Labels[serving.RevisionLabelKey]))
	return time.Duration((hash+uint32(n/together))%phases) * period / phases
}

func (s *Scraper) stillWanted(uid types.UID, t *target) (*corev1.Pod, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.targets[uid] == t && time.Since(t.askedAt) > interestLife {
		delete(s.targets, uid)
	}
	return t.pod, s.targets[uid] == t
}

func (s *Scraper) record(t *target, answers []answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.values == nil {
		t.values = make([]value, len(answers))
	}
	for i, a := range answers {
		if v := &t.values[i]; a.err == nil {
			*v = value{number: a.number, at: time.Now()}
		} else {
			v.failures, v.failure = v.failures+1, a.err.Error()
		}
	}
}
