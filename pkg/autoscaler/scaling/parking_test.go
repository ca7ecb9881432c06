package scaling

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/pkg/reconciler"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"

	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
)

var parkedKey = types.NamespacedName{Namespace: "shop", Name: "app-1"}

// lot runs one Revision in Deciders, with Knative's real tickers on a simulated clock.
type lot struct {
	*testing.T
	deciders *Deciders
	decider  *knscaling.Decider
	metric   *autoscalingv1alpha1.Metric

	mu       sync.Mutex
	rev      decide.Revision
	family   decide.Family
	scraped  asmetrics.Stat
	reads    int
	informed int
}

func noScraper(*autoscalingv1alpha1.Metric, *zap.SugaredLogger) (asmetrics.StatsScraper, error) {
	return nil, nil
}

func newLot(t *testing.T, values set, change ...func(*rig)) *lot {
	r := newRig(t, values, append(change, running(0))...)
	meta := metav1.ObjectMeta{Namespace: parkedKey.Namespace, Name: parkedKey.Name}
	l := &lot{T: t, rev: r.rev, decider: &knscaling.Decider{ObjectMeta: meta, Spec: r.spec}, metric: &autoscalingv1alpha1.Metric{
		ObjectMeta: meta, Spec: autoscalingv1alpha1.MetricSpec{StableWindow: r.spec.StableWindow, PanicWindow: tick},
	}}
	if r.spec.TargetBurstCapacity != -1 {
		l.metric.Spec.ScrapeTarget = "private"
	}
	scrapers := func(*autoscalingv1alpha1.Metric, *zap.SugaredLogger) (asmetrics.StatsScraper, error) { return l, nil }
	l.deciders = NewDeciders(t.Context(), quiet, scrapers, func(*knscaling.Decider) (Options, error) {
		return Options{World: l, Meters: noop.NewMeterProvider(), Logger: quiet, IfStock: true}, nil
	})
	l.deciders.Watch(func(types.NamespacedName) { l.change(func() { l.informed++ }) })
	l.check(nil, l.deciders.Promote(reconciler.UniversalBucket(), nil))
	l.check(l.deciders.Create(t.Context(), l.decider))
	l.check(nil, l.deciders.Collector().CreateOrUpdate(l.metric))
	t.Cleanup(func() { l.deciders.Collector().Delete(parkedKey.Namespace, parkedKey.Name) })
	return l
}

func (l *lot) check(decider *knscaling.Decider, err error) *knscaling.Decider {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
	return decider
}

func (l *lot) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *lot) Look(time.Time) (around decide.Surroundings) {
	l.change(func() { around.Revision, around.Family, l.reads = l.rev, l.family, l.reads+1 })
	return around
}

func (*lot) Claim(ledger.Claim, time.Time) ledger.Allowance { return ledger.Unlimited() }

func (l *lot) Scrape(time.Duration) (stat asmetrics.Stat, _ error) {
	l.change(func() { stat = l.scraped })
	return stat, nil
}

func (l *lot) status() knscaling.DeciderStatus {
	synctest.Wait()
	return l.check(l.deciders.Get(l.Context(), parkedKey.Namespace, parkedKey.Name)).Status
}

func (l *lot) wantParked(want bool) {
	l.Helper()
	synctest.Wait()
	if got := l.deciders.Parked(parkedKey); got != want {
		l.Fatalf("parked = %v with %v", got, l.deciders.Report(parkedKey).Pods)
	}
}

func statOf(concurrency float64) asmetrics.StatMessage {
	return asmetrics.StatMessage{Key: parkedKey, Stat: asmetrics.Stat{
		PodName: "activator", Timestamp: time.Now().Unix(), AverageConcurrentRequests: concurrency, RequestCount: concurrency,
	}}
}

func TestParkedRevisionDoesNotTickAndWakesOnItsFirstStat(t *testing.T) {
	for name, values := range map[string]set{"plain": nil, "auto": {"scale-buffer": "auto", "scale-buffer-idle": "release"}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLot(t, values)
				time.Sleep(5*sweepPeriod + time.Second)
				l.wantParked(true)
				l.change(func() { l.reads, l.informed = 0, 0 })
				time.Sleep(2 * recheckPeriod)
				if l.wantParked(true); l.reads > 2 && values == nil || l.informed != 0 {
					t.Errorf("%d decisions and %d reconciliations in ten minutes", l.reads, l.informed)
				}
				// No time passes, although stock would wait for a tick: it has never had an answer.
				l.deciders.Accept(t.Context(), statOf(3))
				if pods := l.status().DesiredScale; pods < 1 || values == nil && pods != 3 || l.informed == 0 {
					t.Errorf("woke with %d pods, and told Knative %d times", pods, l.informed)
				}
				l.wantParked(false)
			})
		})
	}
}

func TestWhatElseWakesAParkedRevision(t *testing.T) {
	buffer := func(l *lot) { l.change(func() { l.rev.Settings.Buffer.Size.Value = 2 }) }
	for name, wake := range map[string]func(*lot){
		"a setting":               func(l *lot) { buffer(l); l.status() },
		"a setting with no event": func(l *lot) { buffer(l); time.Sleep(recheckPeriod) },
		"a pod":                   func(l *lot) { l.change(func() { l.rev.Replicas = 1 }); l.status() },
		"min-scale":               func(l *lot) { l.change(func() { l.rev.MinScale = 1 }); l.status() },
		"warming":                 func(l *lot) { l.change(func() { l.rev.Settings.Inherit.WarmFor = 50 }); l.status() },
		"a retry to come":         func(l *lot) { l.change(func() { l.family.Wanted = 2 }); l.status() },
		"a new spec":              func(l *lot) { l.decider.Spec.TargetValue = 5; l.check(l.deciders.Update(l.Context(), l.decider)) },
		"leading again": func(l *lot) {
			l.deciders.Demote(reconciler.UniversalBucket())
			l.check(l.deciders.Create(l.Context(), l.decider))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLot(t, nil)
				time.Sleep(sweepPeriod + time.Second)
				l.decider.ResourceVersion = "2"
				l.check(l.deciders.Update(t.Context(), l.decider))
				l.check(nil, l.deciders.Collector().CreateOrUpdate(l.metric))
				l.wantParked(true)
				wake(l)
				l.wantParked(false)
				if _, _, err := l.deciders.collector.StableAndPanicConcurrency(parkedKey, time.Now()); !errors.Is(err, asmetrics.ErrNoData) {
					t.Errorf("the collector says %v", err)
				}
			})
		})
	}
}

// Bursts and silences go through Deciders and through Knative's own MultiScaler and collector.
func TestParkingChangesNoDecision(t *testing.T) {
	parkings := 0
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 2))
			l := newLot(t, set{"inherit-scale": "false"}, func(r *rig) { r.spec = randomSpec(random); r.spec.Reachable = true })
			windows := asmetrics.NewMetricCollector(noScraper, quiet)
			l.check(nil, windows.CreateOrUpdate(l.metric))
			defer windows.Delete(parkedKey.Namespace, parkedKey.Name)
			stock := knscaling.NewMultiScaler(t.Context().Done(), func(d *knscaling.Decider) (knscaling.UniScaler, error) {
				ready := counter(func() int32 { return l.Look(time.Now()).Revision.Pods.Ready })
				return knscaling.New(attribute.NewSet(), noop.NewMeterProvider(), d.Namespace, d.Name, windows, ready, &d.Spec), nil
			}, quiet)
			l.check(stock.Create(t.Context(), l.decider))
			send := func(concurrency float64) {
				message := statOf(concurrency)
				l.deciders.Accept(t.Context(), message)
				windows.Record(parkedKey, time.Now(), message.Stat)
				stock.Poke(parkedKey, message.Stat)
			}

			// A burst begins just after one of stock's ticks, so that the new ticker keeps in step with it.
			var burst int
			for step := range 600 {
				time.Sleep(time.Millisecond)
				if step == 0 || burst == 0 && random.IntN(80) == 0 {
					if burst = 1 + random.IntN(10); l.deciders.Parked(parkedKey) {
						parkings++
					}
					send(1 + random.Float64()*3*l.decider.Spec.TotalValue)
				}
				time.Sleep(tick / 4)
				got, want := l.status(), l.check(stock.Get(t.Context(), parkedKey.Namespace, parkedKey.Name)).Status
				if got != want {
					t.Fatalf("seed %d, step %d: %+v, but stock says %+v", seed, step, got, want)
				}
				pods := max(want.DesiredScale, 0)
				l.change(func() { l.rev.Replicas, l.rev.Pods.Ready = pods, pods })
				if burst = max(burst-1, 0); burst > 0 && pods > 0 {
					send(random.Float64() * 3 * l.decider.Spec.TotalValue)
				} else if pods > 0 {
					send(0) // As a scrape of idle pods does.
				}
				time.Sleep(tick * 3 / 4)
			}
		})
	}
	if parkings < 40 {
		t.Errorf("only %d bursts met a parked Revision", parkings)
	}
}

func TestANewWindowEndsNoParking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLot(t, nil)
		time.Sleep(sweepPeriod + time.Second)
		changed := l.metric.DeepCopy()
		changed.Spec.PanicWindow *= 2
		l.check(nil, l.deciders.Collector().CreateOrUpdate(changed))
		time.Sleep(sweepPeriod)
		l.wantParked(true)
		if _, _, err := l.deciders.collector.StableAndPanicConcurrency(parkedKey, time.Now()); !errors.Is(err, asmetrics.ErrNotCollecting) {
			t.Errorf("the collector says %v", err)
		}
	})
}
