package main

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
)

// router sends each request to an endpoint of its own choosing, as real
// ingresses do. Through a cluster IP, kept-alive connections would stay with
// the activator after Knative has taken it out of the path.
//
// It takes the endpoints in turn, as Kourier's Envoy does. With the header Test-Pick: random
// it draws them, which is how the turns of many proxies add up.
type router struct {
	ingresses, slices cache.Indexer
	transport         http.RoundTripper
	// turns has an *atomic.Uint64 for each Service.
	turns sync.Map
}

func newRouter(ingresses, slices cache.Indexer) *router {
	return &router{ingresses: ingresses, slices: slices, transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
}

func (r *router) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	split, err := r.split(request.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	address, err := r.endpoint(split, request.Header.Get("Test-Pick") == "random")
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	proxy := httputil.ReverseProxy{Transport: r.transport, Rewrite: func(p *httputil.ProxyRequest) {
		p.Out.URL.Scheme, p.Out.URL.Host = "http", address
		for name, value := range split.AppendHeaders {
			p.Out.Header.Set(name, value)
		}
	}}
	proxy.ServeHTTP(w, request)
}

func (r *router) split(host string) (*v1alpha1.IngressBackendSplit, error) {
	ingresses, err := r.ingresses.ByIndex(byHost, host)
	if err != nil {
		return nil, err
	}
	for _, ingress := range ingresses {
		for _, rule := range ingress.(*v1alpha1.Ingress).Spec.Rules {
			if !slices.Contains(rule.Hosts, host) {
				continue
			}
			draw := rand.IntN(100)
			for _, split := range rule.HTTP.Paths[len(rule.HTTP.Paths)-1].Splits {
				if draw -= split.Percent; draw < 0 {
					return &split, nil
				}
			}
		}
	}
	return nil, errors.New("no Ingress has this host")
}

func (r *router) endpoint(split *v1alpha1.IngressBackendSplit, atRandom bool) (string, error) {
	service := split.ServiceNamespace + "/" + split.ServiceName
	found, err := r.slices.ByIndex(byService, service)
	if err != nil {
		return "", err
	}
	var addresses []string
	for _, obj := range found {
		slice := obj.(*discoveryv1.EndpointSlice)
		for _, port := range slice.Ports {
			if ptr.Deref(port.Name, "") != "http" {
				continue
			}
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, true) {
					addresses = append(addresses, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*port.Port))))
				}
			}
		}
	}
	if len(addresses) == 0 {
		return "", errors.New("the Service has no ready endpoint")
	}
	if atRandom {
		return addresses[rand.IntN(len(addresses))], nil
	}
	slices.Sort(addresses)
	turn, _ := r.turns.LoadOrStore(service, new(atomic.Uint64))
	return addresses[turn.(*atomic.Uint64).Add(1)%uint64(len(addresses))], nil
}
