package homeconfig

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/headroom/headroom/pkg/apis/headroom/v1alpha1"
)

var image = "fiberd@sha256:" + strings.Repeat("2", 64)

func parse(data map[string]string) (Config, error) {
	all := map[string]string{"image": image}
	maps.Copy(all, data)
	return Parse(all)
}

func TestTheExampleShowsTheDefaults(t *testing.T) {
	text, err := os.ReadFile("../../../config/300-config-fibers.yaml")
	var shipped corev1.ConfigMap
	var example map[string]string
	if err != nil || yaml.Unmarshal(text, &shipped) != nil || yaml.Unmarshal([]byte(shipped.Data["_example"]), &example) != nil || len(example) == 0 {
		t.Fatalf("reading the example: %v", err)
	}
	example["image"] = image
	got, err := Parse(example)
	if want, _ := parse(nil); err != nil || !cmp.Equal(got, want) {
		t.Errorf("%v\n%s", err, cmp.Diff(want, got))
	}
}

func TestErrorsNameTheKey(t *testing.T) {
	for key, value := range map[string]string{
		"image": "fiberd:latest", "runtime": "java", "helper-image": "helper", "max-ceiling": "64GB", "memory-overhead": "512m",
		"max-cpu": "1e999999999", "small-home-fibers": "-1", "retry-backoff": "10", "pod-template": "spec: {nodeSelecter: {}}", "max-cpus": "2",
	} {
		if _, err := parse(map[string]string{key: value}); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: %q gives %v", key, value, err)
		}
	}
}

func TestGrantSpec(t *testing.T) {
	pool := &v1alpha1.FiberPoolSpec{Homes: 2, SpareFibers: 9, Mode: v1alpha1.FiberModeFresh}
	config, err := parse(map[string]string{
		"runtime": "hyperlight", "helper-image": "helper", "seal-key-secret": "seal",
		"pod-template": "spec: {nodeSelector: {kvm: present}, containers: [{args: [-parity=true]}]}",
	})
	got, _ := yaml.Marshal(config.GrantSpec(pool, 500, "").PodTemplate.Spec)
	want := `containers:
- args:
  - -parity=true
  - -grant-ceiling=8388608000
  image: ` + image + `
  name: fiberd
  resources:
    limits:
      ephemeral-storage: 10Gi
      hyperlight.dev/hypervisor: "1"
      memory: 8512Mi
    requests:
      cpu: 500m
nodeSelector:
  kvm: present
`
	if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
	for runtime, warm := range map[string]int32{"gvisor": 5, "runc": 0} {
		if config.Runtime = runtime; config.GrantSpec(pool, 500, "").Fibers.Warm != warm {
			t.Errorf("on %s, want %d warm fibers", runtime, warm)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("max-ceiling", "64Gi")
	f.Add("pod-template", "spec: {containers: [{}]}")
	f.Fuzz(func(t *testing.T, key, value string) {
		config, err := parse(map[string]string{key: value})
		if config.FirstBackoff <= 0 || err == nil && config.GrantSpec(&v1alpha1.FiberPoolSpec{}, 4096, "").PodTemplate.Spec.Containers[0].Resources.Limits.Memory().Sign() <= 0 {
			t.Errorf("unusable: %+v", config)
		}
	})
}

func TestResources(t *testing.T) {
	own := func(container string) map[string]string {
		return map[string]string{"pod-template": "spec: {containers: [{" + container + "}]}"}
	}
	for name, c := range map[string]struct {
		config       map[string]string
		memory, want string
	}{
		"Lampyr's figures where nothing says more": {want: "1536Mi in 2Gi, CPU 10m to 0, storage 10Gi"},
		"and for small fibers":                     {memory: "8Mi", want: "1536Mi in 2Gi"},
		"fiber-memory":                             {memory: "64Mi", want: "6464Mi in 8619Mi"},
		"gVisor":                                   {config: map[string]string{"runtime": "gvisor"}, want: "10706Mi in 14275Mi"},
		"both":                                     {config: map[string]string{"runtime": "gvisor", "sandbox-memory": "54Mi"}, memory: "10Mi", want: "6464Mi in"},
		"up to max-ceiling":                        {memory: "1Gi", want: "64Gi in"},
		"a chosen ceiling":                         {config: map[string]string{"small-home-ceiling": "1Gi"}, memory: "64Mi", want: "1Gi in 1536Mi"},
		"a CPU limit":                              {config: own("resources: {limits: {cpu: 2}}"), want: "1536Mi in 2Gi, CPU 10m to 2,"},
		"one below the request":                    {config: own("resources: {limits: {cpu: 5m}}"), want: "1536Mi in 2Gi, CPU 5m to 5m,"},
		"requests":                                 {config: own("resources: {requests: {cpu: 1, memory: 3Gi, ephemeral-storage: 20Gi}}"), want: "1536Mi in 3Gi, CPU 1 to 0, storage 20Gi"},
		"limits":                                   {config: own("resources: {limits: {memory: 8Gi, ephemeral-storage: 1Gi}}"), want: "6Gi in 8Gi, CPU 10m to 0, storage 1Gi"},
		"a ceiling as an argument":                 {config: own("args: [-grant-ceiling=1073741824]"), want: "1Gi in 1536Mi"},
	} {
		config, err := parse(c.config)
		pool := &v1alpha1.FiberPoolSpec{}
		if c.memory != "" {
			pool.Memory = ptr.To(resource.MustParse(c.memory))
		}
		home := config.GrantSpec(pool, 100, "").PodTemplate.Spec.Containers[0]
		ceiling, _ := ceilingOf(home)
		r := home.Resources
		got := fmt.Sprintf("%v in %v, CPU %v to %v, storage %v", resource.NewQuantity(ceiling, resource.BinarySI), r.Limits.Memory(), r.Requests.Cpu(), r.Limits.Cpu(), r.Limits.StorageEphemeral())
		if err != nil || len(home.Args) != 1 || !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: %s, arguments %q, %v; want %s", name, got, home.Args, err, c.want)
		}
	}
}
