package doctor

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netconfig "knative.dev/networking/pkg/config"

	"github.com/headroom/headroom/internal/knative/release"
	"github.com/headroom/headroom/internal/kube"
)

func (e *exam) activators(ctx context.Context) error {
	pods, err := e.pods(ctx, "activator")
	if err != nil {
		return err
	}
	ready := kube.OnlyReady(slices.Clone(pods))
	count := fmt.Sprintf("%d of %d are ready", len(ready), len(pods))
	const fix = "An activator is ready only while it reaches port 8080 of the autoscaler: "
	switch {
	case len(ready) == 0:
		e.find(Problem, count+", so nothing wakes from zero", fix+e.kubectl("logs --selector app=activator"))
	case len(ready) < len(pods):
		e.find(Advice, count, fix+e.kubectl("logs --selector app=activator"))
	default:
		e.find(OK, count, "")
	}
	ours := release.Of(e.autoscaler)
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return release.Of(pod).Known() && release.Of(pod) != ours }); i >= 0 && ours.Known() {
		e.find(Advice, fmt.Sprintf("%s is of Knative %v, and the autoscaler's Deployment of %v", pods[i].Name, release.Of(pods[i]), ours), "Finish Knative's upgrade")
	}

	config, err := e.Kube.CoreV1().ConfigMaps(e.SystemNamespace).Get(ctx, netconfig.ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	network, err := netconfig.NewConfigFromMap(config.Data)
	if err != nil {
		e.find(Problem, fmt.Sprintf("%s cannot be read: %v", config.Name, err), e.kubectl("edit configmap "+config.Name))
		return nil
	}
	switch {
	case network.EnableMeshPodAddressability:
	case network.MeshCompatibilityMode == netconfig.MeshCompatibilityModeEnabled:
		e.find(Advice, "In a mesh they pick pods at random, so requests can wait beside spare pods",
			"If the mesh allows it, set enable-mesh-pod-addressability in "+config.Name+", and mesh-compatibility-mode to disabled")
	case network.MeshCompatibilityMode == netconfig.MeshCompatibilityModeAuto:
		e.find(Advice, "With mesh-compatibility-mode: auto, one slow probe can make an activator pick a Revision's pods at random", "If you have no mesh: "+
			e.kubectl(`patch configmap config-network -p '{"data": {"mesh-compatibility-mode": "disabled"}}'`)+" && "+e.kubectl("rollout restart deployment/activator")+
			". With one, give probes longer than 300ms: "+e.kubectl("set env deployment/activator PROBE_TIMEOUT=2s"))
	}
	return nil
}
