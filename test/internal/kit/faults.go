package kit

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Crash ends a container with no chance to clean up. Even a forced deletion would send it SIGTERM first.
func (c *Cluster) Crash(namespace, pod, container string) {
	c.Helper()
	ends := func() (ends int32) {
		for _, status := range Must(c.Kube.CoreV1().Pods(namespace).Get(c.Context(), pod, metav1.GetOptions{})).Status.ContainerStatuses {
			if status.Name == container {
				if ends = status.RestartCount; status.State.Running == nil {
					ends++
				}
			}
		}
		return ends
	}
	before := ends()
	c.Kubectl("-n", namespace, "debug", pod, "--profile=restricted", "--image", Image("sleeper"), "--target", container, "--", "/app", "-crash-neighbour")
	c.Eventually(Patience, func() error { return Equal("having crashed", ends() > before, true) })
}

// Kill deletes a Pod without waiting for it to drain.
func (s *Space) Kill(pod string) {
	s.Helper()
	s.Check(s.Kube.CoreV1().Pods(s.Namespace).Delete(s.Context(), pod, *metav1.NewDeleteOptions(0)))
}

// nodeState returns the node backend's folder, and ends the test on any other backend.
func (c *Cluster) nodeState() string {
	c.Helper()
	state := filepath.Dir(os.Getenv("KUBECONFIG"))
	if _, err := os.Stat(filepath.Join(state, "kube-apiserver.pid")); err != nil {
		c.Fatalf("This fault needs the node backend: %v", err)
	}
	return state
}

// Signaller returns a function that signals a container through the node backend's containerd, at once. Crash takes seconds.
func (c *Cluster) Signaller(namespace, pod, container string) func(signal string) {
	c.Helper()
	c.nodeState()
	id := c.Kubectl("-n", namespace, "get", "pod", pod, "-o", `jsonpath={.status.containerStatuses[?(@.name=="`+container+`")].containerID}`)
	return func(signal string) {
		c.Helper()
		if output, err := Command("ctr", "-n", "k8s.io", "tasks", "kill", "--signal", signal, strings.TrimPrefix(id, "containerd://")); err != nil {
			c.Fatalf("%v: %s", err, output)
		}
	}
}

// StopAPIServer kills the API server of the node backend, and returns when it answers again after the outage.
func (c *Cluster) StopAPIServer(outage time.Duration) {
	c.Helper()
	state := c.nodeState()
	pid := Must(os.ReadFile(filepath.Join(state, "kube-apiserver.pid")))
	down := filepath.Join(state, "api-server-down")
	c.Check(os.WriteFile(down, nil, 0o600))
	c.Check(Must(os.FindProcess(Must(strconv.Atoi(strings.TrimSpace(string(pid)))))).Kill())
	time.Sleep(outage)
	c.Check(os.Remove(down))
	c.Eventually(Patience, func() error {
		_, err := TryKubectl("", "get", "--raw", "/readyz")
		return err
	})
}
