package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/pkg/version"

	"github.com/headroom/headroom/internal/cli/explain"
	"github.com/headroom/headroom/internal/knative/explanation"
	"github.com/headroom/headroom/internal/knative/release"
	"github.com/headroom/headroom/internal/kube"
)

const metricsPort = "9090"

func (e *exam) versions(context.Context) error {
	runs := "Knative Serving " + e.knative.String()
	switch {
	case e.overrideErr != nil:
		e.find(Problem, "Headroom stops at start-up, since "+e.overrideErr.Error(), e.kubectl("set env deployment/autoscaler "+release.OverrideVariable+"-"))
	case e.knativeErr != nil:
		return e.knativeErr
	case !e.knative.Known():
		e.find(Advice, "Knative's label "+release.Label+" names no release, as in a build from source",
			e.kubectl("set env deployment/autoscaler -c autoscaler "+release.OverrideVariable+"=RELEASE"))
	case e.knative.TooOld():
		e.find(Problem, runs+" is too old, and Headroom stops at start-up", "Upgrade Knative to "+release.Supported())
	case e.knative.Untried():
		e.find(Advice, runs+" is newer than the tested "+release.Supported(), "Look for a newer Headroom")
	default:
		e.find(OK, runs, "")
	}
	server, err := e.Kube.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	if err := version.CheckMinimumVersion(e.Kube.Discovery()); err != nil && e.variable(version.KubernetesMinVersionKey) == "" {
		e.find(Problem, err.Error(), "Upgrade Kubernetes")
	} else {
		e.find(OK, "Kubernetes "+server.GitVersion, "")
	}
	return nil
}

// image asks each Pod, since an image's name says nothing of what is in it.
func (e *exam) image(ctx context.Context) error {
	pods, err := e.pods(ctx, "autoscaler")
	if err != nil {
		return err
	}
	if len(pods) == 0 {
		e.find(Problem, "No autoscaler runs, so nothing scales", e.kubectl("describe deployment autoscaler"))
	}
	for _, pod := range pods {
		if kube.Ready(pod) == nil {
			e.find(Problem, pod.Name+" is not ready: "+whyUnready(pod), e.kubectl("logs "+pod.Name+" --all-containers"))
			continue
		}
		image := container(&pod.Spec, "autoscaler").Image
		_, err := explain.Read(ctx, e.Kube.CoreV1().Pods(e.SystemNamespace).ProxyGet(explanation.Scheme, pod.Name, explanation.Port, explanation.Path, nil))
		switch {
		case err == nil:
			e.find(OK, pod.Name+" is Headroom: "+image, "")
		case errors.Is(err, explain.ErrRefused) && (strings.Contains(image, "openshift-serverless") || strings.Contains(image, "openshift-knative")):
			e.find(Problem, pod.Name+" is OpenShift Serverless', whose operator undoes kubectl set image and ignores the KnativeServing's registry.override: "+image,
				"No supported way replaces it. Untried: set IMAGE_autoscaler__autoscaler under spec.config.env of the operator's Subscription")
		case errors.Is(err, explain.ErrRefused):
			e.find(Problem, pod.Name+" is not Headroom, or an older one: "+image,
				e.kubectl("set image deployment/autoscaler autoscaler=IMAGE")+"; if that was undone, set it in git or in the Operator's KnativeServing. "+
					"If the image is right, look in its log and in NetworkPolicies for why port "+explanation.Port+" refuses the API server")
		case apierrors.IsForbidden(err):
			e.find(Unchecked, "You may not ask "+pod.Name+" whether it is Headroom", "Run this as a user who may get pods/proxy in "+e.SystemNamespace)
		default:
			e.find(Unchecked, fmt.Sprintf("%s cannot be asked whether it is Headroom: %v", pod.Name, err),
				"Let the API server reach its port "+explanation.Port+", in NetworkPolicies and the firewall; headroom explain needs that too")
		}
	}
	return nil
}

func (e *exam) metrics(ctx context.Context) error {
	if e.variable(release.MetricsTLSVariable) != "" && e.knative.MayHaveMetricsTLS() {
		e.find(Problem, "Headroom cannot serve them over TLS, and so stops at start-up",
			"Protect port "+metricsPort+" with a NetworkPolicy, then: "+e.kubectl("set env deployment/autoscaler "+release.MetricsTLSVariable+"-"))
		return nil
	}
	config, err := e.Kube.CoreV1().ConfigMaps(e.SystemNamespace).Get(ctx, "config-observability", metav1.GetOptions{})
	if err != nil {
		return err
	}
	restart := e.kubectl("rollout restart deployment/autoscaler")
	protocol := cmp.Or(config.Data["metrics-protocol"], "none")
	if protocol == "none" {
		e.find(Advice, "Knative exports no metrics, so Headroom's alerts and dashboard have none",
			e.kubectl(`patch configmap config-observability -p '{"data": {"metrics-protocol": "prometheus"}}'`)+" && "+restart)
		return nil
	}
	if endpoint := config.Data["metrics-endpoint"]; protocol != "prometheus" || endpoint != "" && !strings.HasSuffix(endpoint, ":"+metricsPort) {
		e.find(OK, fmt.Sprintf("Set to %s at %q, which is not looked at", protocol, endpoint), "")
		return nil
	}
	pods, err := e.pods(ctx, "autoscaler")
	if err != nil {
		return err
	}
	for _, pod := range kube.OnlyReady(pods) {
		body, err := e.Kube.CoreV1().Pods(e.SystemNamespace).ProxyGet("http", pod.Name, metricsPort, "/metrics", nil).DoRaw(ctx)
		switch {
		case apierrors.IsForbidden(err):
			return err
		case err != nil:
			// Headroom's own NetworkPolicy keeps the API server from this port.
			e.find(Advice, pod.Name+" does not answer the API server on port "+metricsPort,
				"Unless a NetworkPolicy or a firewall is the cause, it has started before the protocol was set: "+restart)
		case strings.Contains(string(body), "\nheadroom_revisions"):
			e.find(OK, pod.Name+" has Headroom's on port "+metricsPort, "")
		default:
			e.find(Problem, pod.Name+" has none of Headroom's", "Give it Headroom's image, or look for the cause in its log")
		}
	}
	return nil
}

// pods returns the Pods of one of the namespace's programs, but for those that are on their way out.
func (e *exam) pods(ctx context.Context, app string) ([]*corev1.Pod, error) {
	pods, err := kube.List[corev1.Pod](ctx, e.Kube.CoreV1().Pods(e.SystemNamespace), "app="+app)
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil || kube.Finished(pod) }), err
}

// container returns an empty one if the Pod has none of that name.
func container(pod *corev1.PodSpec, name string) corev1.Container {
	if i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return pod.Containers[i]
	}
	return corev1.Container{}
}

// variable returns a value of the autoscaler's environment.
func (e *exam) variable(name string) string {
	for _, v := range container(&e.autoscaler.Spec.Template.Spec, "autoscaler").Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

func whyUnready(pod *corev1.Pod) string {
	if verdict := kube.Unschedulable(pod); verdict != nil {
		return verdict.Message
	}
	for _, status := range pod.Status.ContainerStatuses {
		if waiting := status.State.Waiting; waiting != nil {
			return strings.TrimSuffix(status.Name+" is in "+waiting.Reason+": "+waiting.Message, ": ")
		} else if ended := status.State.Terminated; ended != nil {
			return fmt.Sprintf("%s has exited with %d", status.Name, ended.ExitCode)
		}
	}
	return "it is starting, or fails its probe"
}
