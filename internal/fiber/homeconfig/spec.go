package homeconfig

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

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
	container := &spec.PodTemplate.Spec.Containers[0]
	container.Name, container.Image = "fiberd", c.Image
	c.addResources(container, c.sized(size, pool.Memory))
	return spec
}
