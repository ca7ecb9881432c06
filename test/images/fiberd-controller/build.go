package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"knative.dev/pkg/kmap"

	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/kube"
	"github.com/headroom/headroom/test/internal/standin"
)

const hashAnnotation = "fiberd.io/grant-hash"

var allowedArgs = strings.Fields(`-grant-ceiling -delta-registry -delta-key -delta-trust -devices -engine
	-engine-memory-max -gvisor-templates-on-disk -hyperlight-guest -parity`)

func validate(grant *fiberd.CapacityGrant) error {
	pod := grant.Spec.PodTemplate.Spec
	if len(pod.Containers) != 1 || pod.Containers[0].Name != "fiberd" {
		return errors.New("the template needs exactly one container, named fiberd")
	}
	c := pod.Containers[0]
	switch {
	case !strings.Contains(c.Image, "@sha256:"):
		return errors.New("the image must be pinned by digest")
	case c.Resources.Limits.Memory().IsZero():
		return errors.New("resources.limits.memory is required")
	case c.Command != nil || c.WorkingDir != "" || c.ReadinessProbe != nil || c.LivenessProbe != nil || c.StartupProbe != nil ||
		c.Lifecycle != nil || c.EnvFrom != nil || pod.InitContainers != nil || pod.ServiceAccountName != "" || pod.NodeName != "" ||
		pod.HostNetwork || pod.HostPID || pod.HostIPC || pod.RuntimeClassName != nil:
		return errors.New("the template sets a field that a tenant may not")
	case slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return !strings.HasPrefix(e.Name, "FIBERD_TENANT_") }):
		return errors.New("env names must start with FIBERD_TENANT_")
	}
	for _, arg := range c.Args {
		if name, _, ok := strings.Cut(arg, "="); !ok || !slices.Contains(allowedArgs, name) {
			return fmt.Errorf("the argument %q is not allowed", arg)
		}
	}
	return nil
}

func hash(grant *fiberd.CapacityGrant) string {
	text, _ := json.Marshal(grant.Spec)
	return fmt.Sprintf("%x", sha256.Sum256(text))[:16]
}

// build makes a grant's objects. No zygote is pulled. In its place, the elements
// of its path set how the home behaves: start-5s, restore-20ms, restores-2,
// deadline-10s (until the rollout gives up) and unschedulable.
func build(grant *fiberd.CapacityGrant, ca standin.Files) (*appsv1.Deployment, *corev1.Service) {
	selector := map[string]string{fiberd.GrantLabel: grant.Name, fiberd.GrantUIDLabel: string(grant.UID)}
	metadata := metav1.ObjectMeta{
		Namespace: grant.Namespace, Name: fiberd.WorkloadPrefix + grant.Name,
		Labels:          kmap.Union(selector, map[string]string{fiberd.ManagedByLabel: fiberd.ControllerName}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(grant, kube.Grants.GroupVersionKind())},
	}
	spec := appsv1.DeploymentSpec{
		Replicas: ptr.To[int32](1), Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: *grant.Spec.PodTemplate.DeepCopy(),
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: ptr.To(intstr.FromInt32(1)), MaxUnavailable: ptr.To(intstr.FromInt32(0)),
		}},
	}
	options := standin.HomeOptions{
		Certificate: ca.Issue(standin.NewKey(), standin.ServerName(grant.Namespace, grant.Name)),
		Thumbprint:  grant.Spec.CallerThumbprint, Fibers: int(grant.Spec.Fibers.Max),
	}
	for element := range strings.SplitSeq(grant.Spec.Zygote.Registry, "/") {
		name, value, _ := strings.Cut(element, "-")
		duration, _ := time.ParseDuration(value)
		switch name {
		case "start":
			options.Start = duration
		case "restore":
			options.Restore = duration
		case "restores":
			options.Restores, _ = strconv.Atoi(value)
		case "deadline":
			spec.ProgressDeadlineSeconds = ptr.To(int32(duration.Seconds()))
		case "unschedulable":
			spec.Template.Spec.NodeSelector = map[string]string{"no-such": "node"}
		}
	}

	spec.Template.Labels = kmap.Union(spec.Template.Labels, metadata.Labels)
	spec.Template.Annotations = kmap.Union(spec.Template.Annotations, map[string]string{hashAnnotation: hash(grant)})
	container := &spec.Template.Spec.Containers[0]
	if container.Resources.Requests.Cpu().IsZero() {
		container.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m")}
	}
	for name := range container.Resources.Limits {
		if strings.Contains(string(name), "/") {
			spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
		}
	}
	// As a real home does, it needs more than the Pod Security level baseline.
	container.SecurityContext = &corev1.SecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}}
	encoded, _ := json.Marshal(options)
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	container.Env = append(container.Env, corev1.EnvVar{Name: "STANDIN_OPTIONS", Value: string(encoded)},
		field("POD_NAME", "metadata.name"), field("POD_UID", "metadata.uid"), field("POD_IP", "status.podIP"))
	container.ReadinessProbe = &corev1.Probe{
		PeriodSeconds: 1, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8485)}},
	}
	return &appsv1.Deployment{ObjectMeta: metadata, Spec: spec},
		&corev1.Service{ObjectMeta: metadata, Spec: corev1.ServiceSpec{Selector: selector, Ports: []corev1.ServicePort{{Name: "grpc", Port: 8484}}}}
}
