package main

import (
	"context"
	"log"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"knative.dev/pkg/injection"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/kube"
)

// runRouter serves no request. It reports what Lampyr's router would if a Revision got
// as many requests a second, of 1 s each, as /demand?namespace=&revision=&requests= has set.
func runRouter() {
	grants := kube.Grants.In(dynamic.NewForConfigOrDie(injection.ParseAndGetRESTConfigOrDie()), "").Cache(metav1.ListOptions{})
	go grants.Run(context.Background())

	labels := func(extra ...string) []string { return append([]string{"namespace", "revision"}, extra...) }
	busy := promauto.NewGaugeVec(prometheus.GaugeOpts{Name: "lampyr_router_fibers_busy"}, labels())
	inFlight := promauto.NewGaugeVec(prometheus.GaugeOpts{Name: "lampyr_router_requests_in_flight"}, labels("stage"))
	shed := promauto.NewCounterVec(prometheus.CounterOpts{Name: "lampyr_router_shed_total"}, labels())
	durations := promauto.NewHistogramVec(prometheus.HistogramOpts{Name: "lampyr_router_request_duration_seconds"}, labels("code"))

	var demands sync.Map
	second := func(key types.NamespacedName, demand int) {
		served, waiting, refusalTook := 0, 0, 0.001
		if grant := grants.Get(key.Namespace, key.Name); grant != nil && meta.IsStatusConditionTrue(grant.Status.Conditions, fiberd.ConditionReady) {
			served = min(demand, int(grant.Spec.Fibers.Max))
			shed.WithLabelValues(key.Namespace, key.Name).Add(float64(demand - served))
		} else {
			waiting, refusalTook = 3*demand, 3 // Each looks for a home for 3 s, and is then not counted as shed.
		}
		busy.WithLabelValues(key.Namespace, key.Name).Set(float64(served))
		inFlight.WithLabelValues(key.Namespace, key.Name, "proxy").Set(float64(served))
		inFlight.WithLabelValues(key.Namespace, key.Name, "acquire").Set(float64(waiting))
		for i := range demand {
			if i < served {
				durations.WithLabelValues(key.Namespace, key.Name, "200").Observe(1)
			} else {
				durations.WithLabelValues(key.Namespace, key.Name, "503").Observe(refusalTook)
			}
		}
	}
	go func() {
		for range time.Tick(time.Second) {
			demands.Range(func(key, demand any) bool { second(key.(types.NamespacedName), demand.(int)); return true })
		}
	}()

	http.Handle("/metrics", promhttp.Handler())
	http.HandleFunc("/demand", func(_ http.ResponseWriter, r *http.Request) {
		requests, _ := strconv.Atoi(r.FormValue("requests"))
		demands.Store(types.NamespacedName{Namespace: r.FormValue("namespace"), Name: r.FormValue("revision")}, requests)
	})
	log.Fatal((&http.Server{Addr: ":9090", ReadHeaderTimeout: time.Minute}).ListenAndServe())
}
