package simulator

import (
	"errors"
	"fmt"
	"math"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/serving/pkg/apis/autoscaling"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	asconfig "knative.dev/serving/pkg/autoscaler/config"
	"knative.dev/serving/pkg/autoscaler/config/autoscalerconfig"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"
	kparesources "knative.dev/serving/pkg/reconciler/autoscaling/kpa/resources"
	asresources "knative.dev/serving/pkg/reconciler/autoscaling/resources"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide/inherit"
	"github.com/headroom/headroom/pkg/autoscaler/ledger"
	"github.com/headroom/headroom/pkg/autoscaler/ledger/nodes"
	"github.com/headroom/headroom/pkg/autoscaler/scaling"
	"github.com/headroom/headroom/pkg/autoscaler/signals"
)

const tickSeconds = 2

// revision joins a UniScaler to the models of its pods, of the way to them and of Knative's reconciler.
type revision struct {
	fleet
	path
	status
	replay   *replay
	service  *service
	key      types.NamespacedName
	pa       *autoscalingv1alpha1.PodAutoscaler
	config   *autoscalerconfig.Config
	spec     knscaling.DeciderSpec
	settings settings.Settings
	// allTraffic is what a Route that names only this Revision has.
	allTraffic inherit.Shares

	minScale, maxScale int32
	retention          time.Duration

	uniScaler knscaling.UniScaler
	// headroom is the same, or nil for stock.
	headroom *scaling.Scaler
	scraper  reporter
	windows  *signals.Windows
	// desired and excess are the UniScaler's last valid answer: the pods, and their excess burst capacity.
	desired, excess int32

	claimant ledger.Claimant
	claim    ledger.Claim
	onNodes  nodes.Answer

	lastReady time.Time
	pool      v1alpha1.FiberPool
}

// addRevision makes a Revision with so many pods, unless its settings ask for more. The first is Ready from the start.
func (s *service) addRevision(pods int32) error {
	r, o, first := s.replay, &s.Options, len(s.revisions) == 0
	v := &revision{replay: r, service: s, key: types.NamespacedName{Name: fmt.Sprint("revision-", len(s.revisions)+1)}}
	if r.gpus.limit > 0 {
		v.key.Name = fmt.Sprintf("service-%06d", len(r.services)) // The book of nodes knows it by that.
		r.gpus.claims[v.key] = &v.claim
	}
	v.allTraffic = inherit.Shares{v.key.Name: 1}
	v.nextClone, v.proxiedAt, v.scraper.name, v.claimant = math.Inf(-1), math.Inf(-1), signals.Scraper, ledger.NewClaimant(v.key.Name)
	v.config, _ = asconfig.NewConfigFromMap(nil)
	v.pa = &autoscalingv1alpha1.PodAutoscaler{ObjectMeta: metav1.ObjectMeta{Name: v.key.Name, Annotations: s.annotations}}
	v.pa.Spec.ContainerConcurrency = int64(o.Concurrency)
	activators := max(o.Activators, 1)
	var err error
	switch v.settings, err = o.settings(s.annotations); {
	case err != nil:
		return err
	case v.pa.Class() != autoscaling.KPA:
		return errors.New("only the KPA class can be simulated")
	case v.fibers() && o.Stock:
		return errors.New("stock Knative has no fibers")
	case v.fibers() && r.gpus.limit > 0:
		return errors.New("fibers cannot be replayed on a limited number of GPUs")
	case v.fibers():
		v.pa.Spec.ContainerConcurrency, activators = 0, 1 // The gateway has no limit, and one queue for all homes.
	}
	for i := range activators {
		v.activators = append(v.activators, &activator{reporter: reporter{name: fmt.Sprint("activator-", i)}, index: i})
	}
	v.setReachable(true)

	scrapeTarget := v.key.Name
	if v.spec.TargetBurstCapacity == -1 {
		scrapeTarget = ""
	}
	v.windows = signals.NewWindows(asresources.MakeMetric(v.pa, scrapeTarget, v.config))
	if s.revisions = append(s.revisions, v); first {
		s.serving = v
	}

	v.initialized, v.activityAt = first, r.now
	v.replicas = v.leastPods(pods)
	if f := v.settings.Fibers; first && v.fibers() && v.replicas > 0 {
		size := f.HomeSize()
		v.pool.Spec = v1alpha1.FiberPoolSpec{Homes: max((f.Min+size-1)/size, 1), HomeSize: size, MaxFibers: f.Max, Fibers: max(f.Min, 1)}
	}
	if v.spec.TargetBurstCapacity != 0 {
		v.excess = -1
	}
	v.choosePath(v.replicas)
	v.resize(first)
	if v.startScaler(); first && v.headroom != nil {
		v.startWithFloors()
	}
	if v.replicas > 0 {
		v.desired, v.activity = unknown, activating
	}
	if v.choosePath(v.replicas); !first {
		v.reconcile()
	} else if v.readyPods() > 0 {
		v.activity = active
	}
	return nil
}

func (v *revision) startScaler() {
	if spec := v.spec; v.service.Options.Stock {
		v.uniScaler = knscaling.New(attribute.NewSet(), noop.NewMeterProvider(), v.key.Namespace, v.key.Name, v.windows, world{v}, &spec)
		return
	}
	v.headroom = scaling.New(scaling.Options{
		Key: v.key, Spec: v.spec, World: world{v}, Metrics: v.windows, Meters: noop.NewMeterProvider(), Logger: quiet,
	}, v.replay.clock())
	v.uniScaler = v.headroom
}

func (v *revision) tick() {
	if result := v.uniScaler.Scale(quiet, v.replay.clock()); result.ScaleValid {
		v.desired, v.excess = result.DesiredPodCount, result.ExcessBurstCapacity
	}
	v.apply()
}

// refresh has Headroom decide between ticks.
func (v *revision) refresh() {
	if pods, steering := v.headroom.Refresh(v.replay.clock()); steering {
		v.desired = pods
	}
	v.apply()
}

func (v *revision) setReachable(reachable bool) {
	v.pa.Spec.Reachability = autoscalingv1alpha1.ReachabilityUnreachable
	if reachable {
		v.pa.Spec.Reachability = autoscalingv1alpha1.ReachabilityReachable
	}
	v.spec = kparesources.MakeDecider(v.pa, v.config).Spec
	v.minScale, v.maxScale = v.pa.ScaleBounds(v.config)
	if v.retention = 0; reachable {
		v.retention, _ = v.pa.ScaleToZeroPodRetention()
	}
	if spec := v.spec; v.uniScaler != nil {
		v.uniScaler.Update(&spec)
	}
}

func (v *revision) fibers() bool { return v.settings.Fibers.Template != "" }
func (v *revision) limit() int {
	return int(v.settings.Fibers.Max * v.settings.Fibers.RequestsPerFiber)
}

func (v *revision) clonesEachRequest() bool {
	return v.fibers() && v.settings.Fibers.Mode == v1alpha1.FiberModeFresh
}

// readyPods is the number of the Revision's own pods. Gateways start at once, as far as a replay can tell.
func (v *revision) readyPods() int32 {
	if v.fibers() {
		return v.replicas
	}
	return v.count[ready]
}

// capacity is how many requests the ready pods are meant to serve at once.
func (v *revision) capacity() float64 {
	if v.service.Options.Concurrency == 0 && !v.fibers() {
		return float64(len(v.ready)) * v.spec.TotalValue
	}
	return float64(v.readySlots)
}

func (v *revision) reason() string {
	switch {
	case v.headroom == nil:
		return ""
	case v.fibers():
		return "fibers: " + v.headroom.Report().Fibers.String()
	}
	return v.headroom.Report().Pods.String()
}
