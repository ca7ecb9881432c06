package autoscaler

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	netconfig "knative.dev/networking/pkg/config"
	kubeclient "knative.dev/pkg/client/injection/kube/client"
	"knative.dev/pkg/configmap"
	"knative.dev/pkg/controller"
	"knative.dev/pkg/logging"
	"knative.dev/pkg/logging/logkey"
	"knative.dev/pkg/reconciler"
	"knative.dev/pkg/system"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	knscaling "knative.dev/serving/pkg/autoscaler/scaling"
	"knative.dev/serving/pkg/reconciler/autoscaling/kpa"
	metricreconciler "knative.dev/serving/pkg/reconciler/metric"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/internal/cluster"
	"github.com/headroom/headroom/internal/knative/activators"
	"github.com/headroom/headroom/internal/knative/scaleon"
	"github.com/headroom/headroom/internal/knative/scrape"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/pkg/autoscaler/decide"
	"github.com/headroom/headroom/pkg/autoscaler/scaling"
	"github.com/headroom/headroom/pkg/reconciler/decision"
	"github.com/headroom/headroom/pkg/reconciler/release"
	"github.com/headroom/headroom/pkg/reconciler/scaledown"
)

// scalingWorkers is how many Revisions Knative's reconciler scales at once. Each waits for its
// writes, so with stock's 2 a few slow ones hold up every Revision that wakes.
const scalingWorkers = 16

// Parts is everything between a stat and a write to the API. Run adds the ports and the election, and the virtual cluster its models of them.
type Parts struct {
	// Team is told of this replica's buckets.
	Team reconciler.LeaderAware
	// Controllers are to be run after Start.
	Controllers []*controller.Impl

	view      *cluster.View
	deciders  *scaling.Deciders
	decisions *controller.Impl
	// forwarding is held while a stat is on its way, so that the probe notices one that is stuck.
	forwarding sync.Mutex

	logger *zap.SugaredLogger
	meters metric.MeterProvider
}

// Assemble wires the Parts to the clients and informers of the context, which must not be running yet.
func Assemble(ctx context.Context, watcher configmap.Watcher, meters metric.MeterProvider) (*Parts, error) {
	p := &Parts{logger: logging.FromContext(ctx), meters: meters}
	scrapers, err := p.scraperFactory(ctx)
	if err != nil {
		return nil, err
	}
	p.deciders = scaling.NewDeciders(ctx, p.logger, scrapers, p.scalerOptions)
	if p.view, err = cluster.NewView(ctx, watcher, p.deciders); err != nil {
		return nil, err
	}
	p.view.OnChange(p.inform)

	p.decisions = decision.NewController(ctx, watcher, p.view, p.deciders)
	idleFirst := scaledown.NewDeciders(ctx, p.deciders, kube.Injected(ctx), p.view)
	p.view.ReadGauges = scaleon.NewScraper(ctx).Read
	path := activators.Path(p.deciders.Report)
	pods := kpa.NewController(path.Context(p.view.WithReplicaCounts(p.view.WithPodIndex(p.view.WithMinScales(p.view.WithHolds(ctx))))), watcher, path.Deciders(idleFirst))
	pods.Concurrency = scalingWorkers
	p.Controllers = []*controller.Impl{pods, metricreconciler.NewController(ctx, watcher, p.deciders.Collector()), p.decisions, release.NewController(ctx, p.view, p.deciders)}
	p.Team = NewTeam(p.deciders, p.Controllers)
	return p, nil
}

// Start follows the start of the context's informers, and runs the caches that Headroom adds and the ledger of nodes.
func (p *Parts) Start(ctx context.Context) {
	p.view.Start(ctx)
	go p.view.KeepNodeBook(ctx)
}

// Accept takes an activator's stat for a Revision that this replica owns.
func (p *Parts) Accept(ctx context.Context, message asmetrics.StatMessage) {
	p.deciders.Accept(ctx, message)
}

// Explain answers headroom explain with this replica's decisions alone, and so needs no network.
func (p *Parts) Explain() http.Handler {
	return explainHandler("", explainer{p.view, p.deciders}.decisionOf, nil)
}

// inform has Knative reconcile a Revision whose surroundings have changed. Stock would not,
// so a Revision is left alone if Headroom has not been steering it and is not to begin.
func (p *Parts) inform(key types.NamespacedName) {
	if pa := p.view.Autoscaler(key); pa != nil {
		inForce, _ := p.view.Settings(pa)
		report := p.deciders.Report(key)
		if !decide.Off(inForce) || report != nil && (report.Mode != inForce.Mode || report.Steering) {
			p.deciders.Inform(key)
		} else if inForce.Mode == settings.Observe {
			p.deciders.Reconsider(key)
		}
	}
}

func (p *Parts) scalerOptions(decider *knscaling.Decider) (scaling.Options, error) {
	for _, label := range []string{serving.ConfigurationLabelKey, serving.RevisionLabelKey} {
		if decider.Labels[label] == "" {
			return scaling.Options{}, fmt.Errorf("PodAutoscaler %s has no label %s", decider.Name, label)
		}
	}
	key := types.NamespacedName{Namespace: decider.Namespace, Name: decider.Name}
	logger, notify := p.logger.WithLazy(logkey.Key, key.String()), decision.Notify(p.decisions, key)
	return scaling.Options{
		World: p.view.World(key), Meters: p.meters, Logger: logger, IfStock: true,
		Pods:       resources.NewPodAccessor(p.view.PodLister(), key.Namespace, decider.Labels[serving.RevisionLabelKey]),
		Attributes: attribute.NewSet(revisionAttributes(&decider.ObjectMeta)...),
		OnReport: func(previous, current *decide.Report) {
			if current.Steering && previous.Pods.Total != current.Pods.Total {
				logger.Infof("Pods: %v", current.Pods)
			}
			notify(previous, current)
		},
	}, nil
}

// scraperFactory reads config-network once, as stock does.
func (p *Parts) scraperFactory(ctx context.Context) (asmetrics.StatsScraperFactory, error) {
	cm, err := kubeclient.Get(ctx).CoreV1().ConfigMaps(system.Namespace()).Get(ctx, netconfig.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", netconfig.ConfigMapName, err)
	}
	network, err := netconfig.NewConfigFromMap(cm.Data)
	if err != nil {
		return nil, fmt.Errorf("parsing %s: %w", netconfig.ConfigMapName, err)
	}
	return func(m *autoscalingv1alpha1.Metric, logger *zap.SugaredLogger) (asmetrics.StatsScraper, error) {
		revision := m.Labels[serving.RevisionLabelKey]
		switch {
		case m.Spec.ScrapeTarget == "":
			return nil, nil // The activator sees every request.
		case revision == "":
			return nil, fmt.Errorf("the Metric %s has no label %s", m.Name, serving.RevisionLabelKey)
		}
		pods := resources.NewPodAccessor(p.view.PodLister(), m.Namespace, revision)
		if injected := scrape.From(ctx); injected != nil {
			return injected.Scraper(m, pods), nil
		}
		return scrape.Together{StatsScraper: asmetrics.NewStatsScraper(m, revision, pods, network.EnableMeshPodAddressability, network.MeshCompatibilityMode, logger, p.meters)}, nil
	}, nil
}
