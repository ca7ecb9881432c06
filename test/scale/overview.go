package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"

	"github.com/headroom/headroom/test/internal/kit"
)

// timeOverview measures headroom explain -A.
func (f *fleet) timeOverview(services int) {
	f.growTo(services)
	each(f.where(func(int) bool { return true }), f.createService)
	defer f.start(headroom).stop()
	f.awaitQuiet(10 * time.Second)

	// Without the Service headroom-explain, the command finds the autoscaler as a Pod.
	// The API server proxies to no loopback address, so it gets the server's own.
	f.Kubectl("-n", kit.System, "create", "serviceaccount", "default")
	pods, pod := f.Kube.CoreV1().Pods(kit.System), &corev1.Pod{Spec: kit.Sleeper(0, nil).Spec.PodSpec}
	pod.Name, pod.Labels, pod.Spec.Containers[0].Name = "autoscaler", map[string]string{"app": "autoscaler"}, "autoscaler"
	pod = kit.Must(pods.Create(f.Context(), pod, metav1.CreateOptions{}))
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, f.Kubectl("get", "endpointslice", "kubernetes", "-o", "jsonpath={.endpoints[0].addresses[0]}")
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	kit.Must(pods.UpdateStatus(f.Context(), pod, metav1.UpdateOptions{}))

	var times []time.Duration
	for range 5 {
		start := time.Now()
		output, err := exec.Command("bin/headroom", "explain", "-A").CombinedOutput()
		if times = append(times, time.Since(start)); err != nil || strings.Count(string(output), " active ") != services {
			f.Fatalf("Want a decision for each Service: %v\n%.2000s", err, output)
		}
	}
	slices.Sort(times)
	fmt.Printf("headroom explain -A takes %.2f s for %d Services; five runs took %.2f to %.2f s\n", times[2].Seconds(), services, times[0].Seconds(), times[4].Seconds())
}

func (f *fleet) createService(i int) {
	key, target := f.key(i), kit.To(f.key(i).Name, 100)
	services, service := f.Serving.ServingV1().Services(key.Namespace), &servingv1.Service{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("app", i)}}
	service.Spec.Template = kit.Sleeper(0, nil)
	service.SetDefaults(f.Context())
	service = kit.Must(services.Create(f.Context(), service, metav1.CreateOptions{}))
	service.Status.InitializeConditions()
	service.Status.LatestCreatedRevisionName, service.Status.Traffic = key.Name, []servingv1.TrafficTarget{target}
	kit.Must(services.UpdateStatus(f.Context(), service, metav1.UpdateOptions{}))
}
