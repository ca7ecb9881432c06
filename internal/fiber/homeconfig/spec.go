package homeconfig

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/headroom/headroom/internal/base/round"
	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

// GrantSpec returns the spec of one of a pool's homes.
func (c Config) GrantSpec(pool *v1alpha1.FiberPoolSpec, size int32, thumbprint string) fiberd.GrantSpec {
	registry, digest, _ := strings.Cut(pool.Template, "@")
	spec := fiberd.GrantSpec{
		Zygote:      fiberd.Zygote{Registry: registry, Digest: digest, SealKeySecretName: c.SealKeySecret},
		Fibers:      fiberd.GrantFibers{Max: size},
		WriteBudget: pool.Memory, CallerThumbprint: thumbprint, Runtime: c.Runtime, HelperImage: c.HelperImage,
		PodTemplate: *c.PodTemplate.DeepCopy(),
	}
	// In reuse mode the gateway keeps the spare fibers running, so the home need not restore any in advance.
	if c.Runtime == gvisor && pool.Mode == v1alpha1.FiberModeFresh {
		spec.Fibers.Warm = min(round.Up(float64(pool.SpareFibers)/float64(max(pool.Homes, 1))), size)
	}

	if len(spec.PodTemplate.Spec.Containers) == 0 {
		spec.PodTemplate.Spec.Containers = make([]corev1.Container, 1)
	}
	container, sized := &spec.PodTemplate.Spec.Containers[0], c.Sizing.For(size)
	container.Name, container.Image = "fiberd", c.Image
	container.Args = append(container.Args, fmt.Sprint("-grant-ceiling=", sized.Ceiling))
	// The controller makes each limit the request too.
	container.Resources = corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(sized.CPU, resource.DecimalSI)},
		Limits: corev1.ResourceList{
			corev1.ResourceMemory:           *resource.NewQuantity(sized.Memory, resource.BinarySI),
			corev1.ResourceEphemeralStorage: *resource.NewQuantity(c.EphemeralStorage, resource.BinarySI),
		},
	}
	if c.Device != "" {
		container.Resources.Limits[corev1.ResourceName(c.Device)] = *resource.NewQuantity(1, resource.DecimalSI)
	}
	return spec
}
