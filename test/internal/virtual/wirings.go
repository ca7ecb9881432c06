package virtual

import (
	"context"
	"net/http"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/types"
	podinformer "knative.dev/pkg/client/injection/kube/informers/core/v1/pod/filtered"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/reconciler"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/autoscaler/scaling"
	"knative.dev/serving/pkg/client/injection/ducks/autoscaling/v1alpha1/podscalable"
	"knative.dev/serving/pkg/reconciler/autoscaling/kpa"
	metricreconciler "knative.dev/serving/pkg/reconciler/metric"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/internal/knative/autoscaler"
	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/test/internal/scenario"
)

// wiring is a kind of autoscaler.
type wiring struct {
	// assemble makes one from the clients, informers and queue-proxies of a context.
	assemble func(context.Context, configmap.Watcher) (wired, error)
	fibers   bool
	// only, if it is set, picks the Services to create. The others still decide how long the prelude is.
	only func(scenario.Service) bool
}

var stock, headroom = wiring{assemble: assembleStock}, wiring{assemble: assembleHeadroom, fibers: true}

// wired is all that the virtual cluster knows of an autoscaler.
type wired struct {
	controllers []*controller.Impl
	team        reconciler.LeaderAware
	// start follows the start of the informers.
	start  func(context.Context)
	accept func(context.Context, asmetrics.StatMessage)
	// explain is nil for stock.
	explain http.Handler
}

// assembleHeadroom does as its image does.
func assembleHeadroom(ctx context.Context, watcher configmap.Watcher) (wired, error) {
	// It reads Deployments from a cache of its own.
	parts, err := autoscaler.Assemble(context.WithValue(ctx, podscalable.Key{}, scalables{}), watcher, noop.NewMeterProvider())
	if err != nil {
		return wired{}, err
	}
	return wired{parts.Controllers, parts.Team, parts.Start, parts.Accept, parts.Explain()}, nil
}

// assembleStock joins Knative's parts as its autoscaler's main function does, which cannot be imported.
func assembleStock(ctx context.Context, watcher configmap.Watcher) (wired, error) {
	logger, lister, proxies := logging.FromContext(ctx), podinformer.Get(ctx, serving.RevisionUID).Lister(), scrape.From(ctx)
	var collected sync.Map
	collector := asmetrics.NewMetricCollector(func(m *autoscalingv1alpha1.Metric, _ *zap.SugaredLogger) (asmetrics.StatsScraper, error) {
		if collected.Store(types.NamespacedName{Namespace: m.Namespace, Name: m.Name}, true); m.Spec.ScrapeTarget == "" {
			return nil, nil
		}
		return proxies.Scraper(m, resources.NewPodAccessor(lister, m.Namespace, m.Name)), nil
	}, logger)
	// Stock leaves its scrapers to the end of the process.
	context.AfterFunc(ctx, func() {
		time.Sleep(step / 2)
		for key := range collected.Range {
			collector.Delete(key.(types.NamespacedName).Namespace, key.(types.NamespacedName).Name)
		}
	})
	scalers := scaling.NewMultiScaler(ctx.Done(), func(d *scaling.Decider) (scaling.UniScaler, error) {
		pods := resources.NewPodAccessor(lister, d.Namespace, d.Name)
		return scaling.New(attribute.NewSet(), noop.NewMeterProvider(), d.Namespace, d.Name, collector, pods, &d.Spec), nil
	}, logger)
	controllers := []*controller.Impl{kpa.NewController(withScalables(ctx), watcher, scalers), metricreconciler.NewController(ctx, watcher, collector)}
	return wired{
		controllers: controllers, team: autoscaler.NewTeam(&reconciler.LeaderAwareFuncs{}, controllers), start: func(context.Context) {},
		accept: func(_ context.Context, message asmetrics.StatMessage) {
			collector.Record(message.Key, time.Unix(message.Stat.Timestamp, 0), message.Stat)
			scalers.Poke(message.Key, message.Stat)
		},
	}, nil
}
