//nolint:staticcheck // Knative 1.21 uses Endpoints.
package virtual

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netv1alpha1 "knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/pkg/system"
	"knative.dev/serving/pkg/networking"

	"github.com/headroom/headroom/test/internal/fakeapi"
	"github.com/headroom/headroom/test/internal/scenario"
)

// request is on its way through an activator, or not, to a pod.
type request struct {
	scenario.Arrival
	revision  *revision
	throttler *throttler
	pod       *pod
	home      *home
	// promised means that it began to wait for a fiber while another home could come.
	promised bool
	// began is when the container began with it, or Never.
	began time.Duration
	done  bool
	// inFlight is the Service's when it came.
	inFlight int
}

func (c *cluster) sendLoad(s *service, arrivals func() scenario.Arrival) {
	arrival := arrivals()
	if arrival.At == scenario.Never {
		return
	}
	c.at(arrival.At, func() {
		if !s.deleted {
			c.route(s, arrival)
			c.sendLoad(s, arrivals)
		}
	})
}

func (c *cluster) counts(a scenario.Arrival) bool { return a.At >= 0 && a.At < c.Length }

// route picks a Revision by the split, and then any address of its public Endpoints.
func (c *cluster) route(s *service, arrival scenario.Arrival) {
	draw, route := int(100*arrival.Split), 0
	if s.SecondRoute {
		draw, route = int(200*arrival.Split)/2, int(200*arrival.Split)%2
	}
	i := slices.IndexFunc(s.revisions, func(r *revision) bool {
		draw -= r.percent[route]
		return draw < 0
	})
	if i < 0 || len(s.revisions[i].public) == 0 {
		if c.counts(arrival) {
			s.history.Requests = append(s.history.Requests, scenario.Result{At: arrival.At, Failed: true})
		}
		return
	}
	r := s.revisions[i]
	s.inFlight++
	q := &request{Arrival: arrival, revision: r, began: scenario.Never, inFlight: s.inFlight}
	c.undecided += int(oneIf(c.counts(arrival)))
	c.after(r.timeout, func() { c.finish(q, false) })
	address := r.public[int(arrival.Endpoint*float64(len(r.public)))]
	if activator := slices.Index(activatorIPs, address); activator >= 0 {
		c.throttle(q, activator)
	} else {
		c.proxy(q, r.podAt(address))
	}
}

// finish answers a request, wherever it is, and frees what it held.
func (c *cluster) finish(q *request, ok bool) {
	if q.done {
		return
	}
	q.done = true
	q.revision.service.inFlight--
	if history := q.revision.service.history; c.counts(q.Arrival) {
		history.Requests = append(history.Requests, scenario.Result{At: q.At, InFlight: q.inFlight, Waited: min(q.began, c.now) - q.At, Failed: !ok, Killed: !ok && c.telling})
		c.undecided--
	}
	if history := q.revision.service.history; !ok && c.outcome.End == 0 {
		history.Failures = append(history.Failures, c.now)
	}
	if h := q.home; h != nil {
		h.requests = slices.DeleteFunc(h.requests, func(other *request) bool { return other == q })
	}
	c.leaveQueueProxy(q)
	c.leaveActivator(q)
}

// syncIngress marks the Ingress of one of a Service's Routes ready, and takes its split over.
func (c *cluster) syncIngress(s *service, route int) {
	ingress := fakeapi.Get[*netv1alpha1.Ingress](c.api, s.Namespace(), s.routeNames()[route])
	if ingress == nil || ingress.Status.ObservedGeneration == ingress.Generation {
		return
	}
	paths := ingress.Spec.Rules[0].HTTP.Paths
	for _, r := range s.revisions {
		r.percent[route] = 0
		for _, split := range paths[len(paths)-1].Splits {
			if split.ServiceName == r.key.Name {
				r.percent[route] += split.Percent
			}
		}
	}
	ingress = ingress.DeepCopy()
	self := []netv1alpha1.LoadBalancerIngressStatus{{DomainInternal: "ingress.example.com"}}
	ingress.Status.InitializeConditions()
	ingress.Status.MarkNetworkConfigured()
	ingress.Status.MarkLoadBalancerReady(self, self)
	ingress.Status.ObservedGeneration = ingress.Generation
	c.api.Put(ingress)
}

// syncEndpoints writes the private Endpoints as Kubernetes would, and reads the public ones that Knative has written.
func (c *cluster) syncEndpoints(r *revision) {
	if private := fakeapi.Get[*corev1.Service](c.api, r.key.Namespace, r.key.Name+"-private"); private != nil {
		var ready []string
		for _, p := range r.pods {
			if p.ready && !p.leaving() {
				ready = append(ready, p.ip)
			}
		}
		if !r.privateWritten || !slices.Equal(ready, r.private) {
			r.private, r.privateWritten = ready, true
			c.api.Put(endpoints(metav1.ObjectMeta{
				Namespace: private.Namespace, Name: private.Name, Labels: private.Labels, OwnerReferences: []metav1.OwnerReference{{UID: private.UID}},
			}, ready))
		}
	}
	r.public = r.public[:0]
	if public := fakeapi.Get[*corev1.Endpoints](c.api, r.key.Namespace, r.key.Name); public != nil {
		for _, subset := range public.Subsets {
			for _, address := range subset.Addresses {
				r.public = append(r.public, address.IP)
			}
		}
	}
	c.divide(r)
}

func (c *cluster) putActivators() {
	c.api.Put(endpoints(metav1.ObjectMeta{Namespace: system.Namespace(), Name: networking.ActivatorServiceName}, activatorIPs[:c.activators()]))
	for i := range c.activators() {
		c.every(time.Second, phase(c.Seed, "activator", i), func() { c.reportActivator(i) })
	}
}

func endpoints(meta metav1.ObjectMeta, ips []string) *corev1.Endpoints {
	object := &corev1.Endpoints{ObjectMeta: meta}
	if len(ips) > 0 {
		object.Subsets = []corev1.EndpointSubset{{Ports: []corev1.EndpointPort{{Name: "http", Port: networking.BackendHTTPPort}}}}
	}
	for _, ip := range ips {
		object.Subsets[0].Addresses = append(object.Subsets[0].Addresses, corev1.EndpointAddress{IP: ip})
	}
	return object
}
