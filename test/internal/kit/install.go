package kit

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/test/internal/standin"
)

// The images of the autoscaler. Only make e2e-long has the Released one.
const (
	Stock    = "knative-autoscaler"
	Headroom = "autoscaler"
	Released = "released-autoscaler"
)

// installed lets parallel tests share one installation.
var installed struct {
	sync.Mutex
	done bool
}

// SetImage swaps the autoscaler as a user would, and waits until the new one leads.
func (c *Cluster) SetImage(image string) {
	c.Helper()
	installed.done = false
	c.Kubectl("-n", System, "set", "image", "deployment/autoscaler", "autoscaler="+Image(image))
	c.AwaitAutoscaler()
}

// Configure sets keys of a ConfigMap in Knative's namespace. A nil value removes its key.
func (c *Cluster) Configure(name string, data map[string]any) {
	c.Helper()
	patch := Must(json.Marshal(map[string]any{"data": data}))
	_, err := c.Kube.CoreV1().ConfigMaps(System).Patch(c.Background(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	c.Check(err)
}

// StockOnly is set while stock is measured. One test that installed Headroom would change what all the others measure.
var StockOnly bool

// Install installs all of Headroom and the stand-in for fiberd, unless that is done.
func (c *Cluster) Install() *Cluster {
	c.Helper()
	if StockOnly {
		c.Fatalf("This needs Headroom, and the run is for stock alone")
	}
	installed.Lock()
	defer installed.Unlock()
	if installed.done {
		return c
	}
	c.Pipe(Manifests("test/config/fiberd.yaml"), "apply", "-f", "-")
	c.Kubectl("wait", "--for=condition=Established", "crd/grantpolicies.fiberd.io")
	repository, _, _ := strings.Cut(os.Getenv("HEADROOM_HOME_IMAGE"), "@")
	c.Pipe(strings.Replace(Manifests("test/config/fiberd-policy.yaml"), "HOME_REPOSITORY", repository, 1), "apply", "-f", "-")
	c.ApplyManifests()
	_, err := c.Kube.CoreV1().Secrets("fiberd-system").Create(c.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "fiberd-ca"}, Data: standin.NewCA()}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		c.Check(err)
	}
	c.Configure("config-observability", map[string]any{"metrics-protocol": "prometheus"})
	c.AddSidecar()
	c.SetImage(Headroom)
	c.Kubectl("-n", "fiberd-system", "rollout", "status", "deployment/fiberd-k8s-controller", "--timeout=3m")
	installed.done = true
	return c
}

// ApplyManifests applies config/, and sets config-fibers up for the stand-ins.
func (c *Cluster) ApplyManifests() {
	c.Helper()
	c.Pipe(Manifests("config/*.yaml"), "apply", "-f", "-")
	// Lampyr's sizes would fill the test node with a dozen homes.
	c.Configure("config-fibers", map[string]any{
		"image": os.Getenv("HEADROOM_HOME_IMAGE"), "small-home-ceiling": "256Mi", "memory-overhead": "64Mi",
		"ephemeral-storage": "64Mi", "unschedulable-timeout": "5s", "retry-backoff": "5s",
	})
}

// AddSidecar patches the grant sidecar into the autoscaler's Pod.
func (c *Cluster) AddSidecar() {
	c.Helper()
	c.Kubectl("-n", System, "patch", "deployment", "autoscaler", "--patch", Manifests("config/sidecar/patch.yaml"))
}

// RemoveSidecar takes it out again.
func (c *Cluster) RemoveSidecar() {
	c.Helper()
	installed.done = false
	c.Kubectl("-n", System, "patch", "deployment", "autoscaler", "--patch",
		`{"spec": {"template": {"spec": {"containers": [{"name": "grant-sidecar", "$patch": "delete"}]}}}}`)
}

// RemoveManifests deletes the CRD, the rights, the Service and the ConfigMap that config/ holds.
func (c *Cluster) RemoveManifests() {
	c.Helper()
	installed.done = false
	c.Pipe(Manifests("config/*.yaml"), "delete", "--ignore-not-found", "-f", "-")
}

// Activators returns their number.
func (c *Cluster) Activators() int32 {
	return *Must(c.Kube.AppsV1().Deployments(System).Get(c.Context(), "activator", metav1.GetOptions{})).Spec.Replicas
}

// ScaleActivators sets their number until the test ends.
func (c *Cluster) ScaleActivators(count int) {
	c.Helper()
	scale := func(count string) {
		c.Kubectl("-n", System, "scale", "deployment/activator", "--replicas", count)
		c.Kubectl("-n", System, "rollout", "status", "deployment/activator")
	}
	before := c.Activators()
	c.Cleanup(func() { scale(fmt.Sprint(before)) })
	scale(fmt.Sprint(count))
}

// Offer makes one node offer an extended resource until the test ends.
func (c *Cluster) Offer(resource string, count int) {
	c.Helper()
	node := Must(c.Kube.CoreV1().Nodes().List(c.Context(), metav1.ListOptions{})).Items[0].Name
	offer := func(count any) {
		amounts := map[string]any{resource: count}
		patch := Must(json.Marshal(map[string]any{"status": map[string]any{"capacity": amounts, "allocatable": amounts}}))
		c.Kubectl("patch", "node", node, "--subresource=status", "--type=merge", "--patch", string(patch))
	}
	offer(fmt.Sprint(count))
	c.Cleanup(func() { offer(nil) })
}

// AutoscalerLog returns what one container of the autoscaler's Pods has logged.
func (c *Cluster) AutoscalerLog(container string) string {
	log, _ := TryKubectl("", "-n", System, "logs", "--selector", "app=autoscaler", "--container", container, "--tail=-1")
	return log
}

// Contains returns an error unless the text has the part.
func Contains(what, text, part string) error {
	if !strings.Contains(text, part) {
		return errors.New(what + " lacks " + part + ":\n" + text[max(len(text)-2000, 0):])
	}
	return nil
}

var stockOnce sync.Once

// InstallStock is Install for parallel tests on the stock autoscaler.
func (c *Cluster) InstallStock() *Cluster {
	c.Helper()
	stockOnce.Do(func() {
		// One test's overshoot would otherwise take the node from all the others.
		c.Configure("config-autoscaler", map[string]any{"max-scale": "16"})
		c.SetImage(Stock)
	})
	return c
}
