package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	netconfig "knative.dev/networking/pkg/config"
	netheader "knative.dev/networking/pkg/http/header"
	autoscalingv1alpha1 "knative.dev/serving/pkg/apis/autoscaling/v1alpha1"
	"knative.dev/serving/pkg/apis/serving"
	asmetrics "knative.dev/serving/pkg/autoscaler/metrics"
	"knative.dev/serving/pkg/networking"
	"knative.dev/serving/pkg/resources"

	"github.com/headroom/headroom/internal/knative/scaleon"
	headroom "github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/test/internal/standin/program"
)

const (
	scrapedPods, podsEach = 1000, 10
	enginePort            = 18000
	servePods             = "HEADROOM_BENCH_PODS"
)

func podAddress(i int) string { return fmt.Sprintf("127.7.%d.%d", i/250, i%250+1) }

// TestMain lets the pods be another process, whose CPU is not counted.
func TestMain(m *testing.M) {
	if os.Getenv(servePods) == "" {
		os.Exit(m.Run())
	}
	var text bytes.Buffer
	program.WriteHistograms(&text)
	program.WriteGauges(&text, 8, 2, 0.5)
	stat, _ := (&asmetrics.Stat{PodName: "pod", AverageConcurrentRequests: 10, RequestCount: 1}).Marshal()
	for port, body := range map[int][]byte{enginePort: text.Bytes(), networking.AutoscalingQueueMetricsPort: stat} {
		for i := range scrapedPods {
			listener, err := net.Listen("tcp", fmt.Sprint(podAddress(i), ":", port))
			if err != nil {
				panic(err)
			}
			go func() {
				_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					if port != enginePort {
						w.Header().Set("Content-Type", netheader.ProtobufMIMEType)
					}
					w.Header().Set("Content-Length", fmt.Sprint(len(body)))
					_, _ = w.Write(body)
				}))
			}()
		}
	}
	fmt.Println()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// BenchmarkScrapes is the CPU for 100 Revisions of 10 pods: that of stock's scrapes of their queue-proxies, and what scale-on adds.
func BenchmarkScrapes(b *testing.B) {
	process := exec.CommandContext(b.Context(), os.Args[0])
	process.Env, process.Stderr = append(os.Environ(), servePods+"=1"), os.Stderr
	_, _ = process.StdinPipe() // It ends with this process.
	listening, _ := process.StdoutPipe()
	if err := process.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = process.Wait() })
	if _, err := listening.Read(make([]byte, 1)); err != nil {
		b.Fatal(err)
	}
	revisions := make([][]*corev1.Pod, scrapedPods/podsEach)
	for i := range scrapedPods {
		name, revision := fmt.Sprint("pod-", i), fmt.Sprint("app-", i/podsEach)
		revisions[i/podsEach] = append(revisions[i/podsEach], &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), Labels: map[string]string{serving.RevisionLabelKey: revision}},
			Status: corev1.PodStatus{
				Phase: corev1.PodRunning, PodIP: podAddress(i), StartTime: &metav1.Time{}, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			},
		})
	}

	b.Run("stock", func(b *testing.B) {
		measureScrapes(b, time.Second, revisions, func(pods []*corev1.Pod) func() bool {
			index := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
			for _, pod := range pods {
				_ = index.Add(pod)
			}
			revision := pods[0].Labels[serving.RevisionLabelKey]
			scraper := asmetrics.NewStatsScraper(&autoscalingv1alpha1.Metric{}, revision, resources.NewPodAccessor(corelisters.NewPodLister(index), "shop", revision),
				false, netconfig.MeshCompatibilityModeDisabled, zap.NewNop().Sugar(), noop.NewMeterProvider())
			return func() bool {
				stat, err := scraper.Scrape(time.Minute)
				return err == nil && stat.AverageConcurrentRequests > 0
			}
		})
	})
	b.Run("scale-on", func(b *testing.B) {
		defaults, _ := headroom.FromConfigMap(map[string]string{"scale-on": "vllm:num_requests_waiting=4, vllm:kv_cache_usage_perc=0.8", "scale-on-endpoint": fmt.Sprint(":", enginePort)})
		scraper := scaleon.NewScraper(b.Context())
		measureScrapes(b, 2*time.Second, revisions, func(pods []*corev1.Pod) func() bool {
			return func() bool {
				sum, _ := scraper.Read(pods, defaults.Floors, time.Now())[0].Sum.Value()
				return sum == 2*podsEach
			}
		})
	})
}

// measureScrapes calls each Revision's function once a period, in real time. After a warm-up all must report a whole answer.
func measureScrapes(b *testing.B, period time.Duration, revisions [][]*corev1.Pod, prepare func([]*corev1.Pod) func() bool) {
	const warmUp, length = 8 * time.Second, 20 * time.Second
	cpu := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	start := time.Now()
	var loops sync.WaitGroup
	for i, pods := range revisions {
		scrape := prepare(pods)
		loops.Go(func() {
			for at := period * time.Duration(i) / time.Duration(len(revisions)); at < warmUp+length; at += period {
				if time.Sleep(time.Until(start.Add(at))); !scrape() && at > warmUp {
					b.Errorf("Revision %d has no whole answer at %v", i, at)
					return
				}
			}
		})
	}
	time.Sleep(warmUp)
	before := cpu()
	loops.Wait()
	b.ReportMetric(1000*(cpu()-before).Seconds()/length.Seconds(), "millicores")
}
