// Package reconciler autoscales Lampyr's Revisions. Demand comes from its router's
// metrics, and the lever is max-scale on the Revision's own metadata.
package reconciler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"knative.dev/pkg/logging"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
	asconfig "knative.dev/serving/pkg/autoscaler/config"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/fiber/resize"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/internal/lampyr"
)

// Options configure Run.
type Options struct {
	// The router's Pods are those with RouterSelector in RouterNamespace.
	RouterNamespace, RouterSelector string
	RouterPort                      int
	// Calm is how long less must have been enough before a limit comes down.
	Calm time.Duration
	// IdleRequests is the most requests in flight that a step down may drop.
	IdleRequests int
	// Hold is how long a limit that someone else has set is left alone.
	Hold time.Duration
	// Backoff is the wait after a failed change. It doubles with each failure in a row.
	Backoff time.Duration
	// DryRun writes nothing, and logs what would be done.
	DryRun bool
}

const (
	period, passTimeout = time.Second, 10 * time.Second
	largestScrape       = 64 << 20
)

type controller struct {
	Options
	client    dynamic.Interface
	events    *kube.Recorder
	revisions *kube.Cache[servingv1.Revision]
	grants    *kube.Cache[fiberd.CapacityGrant]
	routers   *kube.Cache[corev1.Pod]
	defaults  *kube.Cache[corev1.ConfigMap]
	scrape    func(context.Context, *corev1.Pod) (lampyr.Scrape, error)

	meter     lampyr.Routers
	followed  map[types.UID]*followed
	lastFault string
	// gaps counts the rounds of scrapes that have failed.
	gaps  int
	steps sync.WaitGroup
}

// Run autoscales until the context ends.
func Run(ctx context.Context, client dynamic.Interface, o Options) error {
	c := newController(ctx, client, o)
	// A new Revision is looked at at once, so that its first home already has the inherited size.
	created := make(chan struct{}, 1)
	c.revisions.OnChange(func(revision *servingv1.Revision) {
		if _, known, _ := c.read(revision, time.Now()); optedIn(revision) && !known {
			select {
			case created <- struct{}{}:
			default:
			}
		}
	})
	c.start(ctx)
	defer c.steps.Wait() // The Lease must outlast the writes.
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-created:
			c.pass(ctx, nil, time.Now())
		case <-ticker.C:
			c.pass(ctx, c.sample(ctx, time.Now()), time.Now())
		}
	}
}

func newController(ctx context.Context, client dynamic.Interface, o Options) *controller {
	c := &controller{
		Options: o, client: client, events: kube.NewRecorder(ctx, client), followed: map[types.UID]*followed{},
		revisions: kube.Revisions.In(client, "").Cache(metav1.ListOptions{}),
		grants:    kube.Grants.In(client, "").Cache(metav1.ListOptions{}),
		routers:   kube.Pods.In(client, o.RouterNamespace).Cache(metav1.ListOptions{LabelSelector: o.RouterSelector}),
		defaults:  kube.ConfigMaps.In(client, servingNamespace).Cache(metav1.ListOptions{FieldSelector: "metadata.name=" + asconfig.ConfigName}),
	}
	c.scrape = c.scrapeRouter
	return c
}

func (c *controller) start(ctx context.Context) {
	go c.revisions.Run(ctx)
	go c.grants.Run(ctx)
	go c.routers.Run(ctx)
	go c.defaults.Run(ctx)
}

// samples holds each busy Revision's load. Nil means that the load is unknown.
type samples map[types.NamespacedName]lampyr.Sample

// sample scrapes every router. If one fails, part of the load is missing, and there is no decision.
func (c *controller) sample(ctx context.Context, now time.Time) samples {
	scrapes := map[types.UID]lampyr.Scrape{}
	var mu sync.Mutex
	var group errgroup.Group
	for _, pod := range c.routers.List("") {
		if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
			continue
		}
		group.Go(func() (err error) {
			defer func() {
				if fault := recover(); fault != nil {
					err = fmt.Errorf("scraping the router %s: internal fault: %v", pod.Name, fault)
				}
			}()
			scrape, err := c.scrape(ctx, pod)
			if err != nil {
				return fmt.Errorf("scraping the router %s: %w", pod.Name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			scrapes[pod.UID] = scrape
			return nil
		})
	}
	err := errors.Join(group.Wait(), c.routers.Err())
	if err == nil && len(scrapes) == 0 {
		err = fmt.Errorf("no Pod with %s runs in %s", c.RouterSelector, c.RouterNamespace)
	}
	if err == nil {
		c.lastFault = ""
		return c.meter.Samples(scrapes, now)
	}
	if err.Error() != c.lastFault {
		c.lastFault = err.Error()
		logging.FromContext(ctx).Warnf("Deciding nothing: %v", err)
	}
	c.meter.Forget()
	c.gaps++
	return nil
}

var transport = &http.Transport{IdleConnTimeout: time.Minute}

func (c *controller) scrapeRouter(ctx context.Context, pod *corev1.Pod) (lampyr.Scrape, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*period)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(c.RouterPort))+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s", response.Status)
	}
	body := &io.LimitedReader{R: response.Body, N: largestScrape}
	scrape, err := lampyr.Parse(body)
	if body.N == 0 {
		return nil, errors.New("its metrics are larger than the limit of 64 MiB")
	}
	return scrape, err
}

// pass starts a step for each Revision whose last one has ended, and waits for none: one may be slow.
func (c *controller) pass(ctx context.Context, load samples, now time.Time) {
	if c.revisions.Err() != nil || !c.grants.Answered() || !c.defaults.Answered() {
		return
	}
	current, gaps := map[types.UID]*followed{}, c.gaps
	for _, revision := range c.revisions.List("") {
		if revision.Annotations[resize.LampyrTemplate] == "" || revision.DeletionTimestamp != nil {
			continue
		}
		// A change that has begun is finished even if the Revision has opted out since.
		if record, _, disbelief := c.read(revision, now); !optedIn(revision) && record.Change == nil && disbelief == nil {
			continue
		}
		f := c.followed[revision.UID]
		if f == nil {
			f = &followed{}
		}
		current[revision.UID] = f
		if !f.busy.CompareAndSwap(false, true) {
			continue
		}
		c.steps.Go(func() {
			defer f.busy.Store(false)
			if f.gaps != gaps {
				f.gaps, f.governor = gaps, nil // A calm must be seen whole.
			}
			if f.staleVersion != revision.ResourceVersion {
				c.newStep(revision, f, now).runGuarded(ctx, load)
			}
		})
	}
	c.followed = current
}

func (s *step) runGuarded(ctx context.Context, load samples) {
	defer func() {
		if fault := recover(); fault != nil {
			s.governor = nil
			logging.FromContext(ctx).Errorf("%s/%s: internal fault: %v", s.revision.Namespace, s.revision.Name, fault)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	if err := s.run(ctx, load); err != nil {
		logging.FromContext(ctx).Warnf("%s/%s: %v", s.revision.Namespace, s.revision.Name, err)
	}
}
