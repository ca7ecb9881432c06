package manifest

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/headroom/headroom/internal/fiber/checklist"
	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/fiber/homeconfig"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// surroundings are the manifests that say whether fiberd will make a Revision's homes.
type surroundings struct {
	policy     *fiberd.GrantPolicySpec
	namespaces map[string]*corev1.Namespace
	quotas     map[string][]*corev1.ResourceQuota
	// sealKeys tells of each Secret whether it holds one.
	sealKeys map[types.NamespacedName]bool
}

// note keeps what matters of a manifest of any kind. One that cannot be read says nothing.
func (s *surroundings) note(group, kind string, node *yaml.Node) {
	var o struct {
		Metadata struct {
			Name, Namespace string
			Labels          map[string]string
		}
		Data       values
		StringData values `yaml:"stringData"`
		Spec       values
	}
	known := group == "fiberd.io" && kind == "GrantPolicy" || group == "v1" && (kind == "Namespace" || kind == "ResourceQuota" || kind == "Secret")
	if !known || node.Decode(&o) != nil {
		return
	}
	if s.namespaces == nil {
		s.namespaces, s.quotas, s.sealKeys = map[string]*corev1.Namespace{}, map[string][]*corev1.ResourceQuota{}, map[types.NamespacedName]bool{}
	}
	switch m := (metav1.ObjectMeta{Name: o.Metadata.Name, Namespace: o.Metadata.Namespace, Labels: o.Metadata.Labels}); kind {
	case "Namespace":
		s.namespaces[m.Name] = &corev1.Namespace{ObjectMeta: m}
	case "Secret":
		s.sealKeys[types.NamespacedName{Namespace: m.Namespace, Name: m.Name}] = o.Data[fiberd.SealKeyFile].Value+o.StringData[fiberd.SealKeyFile].Value != ""
	case "ResourceQuota":
		if grants, err := strconv.ParseInt(field[values](o.Spec, "hard")[fiberd.GrantCount].Value, 10, 32); err == nil {
			hard := corev1.ResourceList{fiberd.GrantCount: *resource.NewQuantity(grants, resource.DecimalSI)}
			s.quotas[m.Namespace] = append(s.quotas[m.Namespace], &corev1.ResourceQuota{ObjectMeta: m, Spec: corev1.ResourceQuotaSpec{Hard: hard}})
		}
	default:
		if list := func(name string) []string { return field[[]string](o.Spec, name) }; m.Name == fiberd.PolicyName {
			s.policy = &fiberd.GrantPolicySpec{
				Images: list("images"), HelperImages: list("helperImages"), Registries: list("registries"), Runtimes: list("runtimes"),
				DefaultRuntimes: list("defaultRuntimes"), PrivilegedNamespaces: list("privilegedNamespaces"),
			}
		}
	}
}

func field[T any](v values, name string) (value T) {
	if node, set := v[name]; set {
		_ = node.Decode(&value) // One of another type counts as absent.
	}
	return value
}

// missing returns what a fiber Revision in a namespace lacks. Config is nil if the manifests have no usable config-fibers.
func (s *surroundings) missing(namespace string, f settings.Fibers, config *homeconfig.Config) (missing []string) {
	size := f.HomeSize()
	missing = checklist.Setup{
		Template: f.Template, Homes: (f.Max + size - 1) / size, Config: config, Policy: s.policy, Namespace: s.namespaces[namespace], Quotas: s.quotas[namespace],
	}.Missing()
	if config == nil {
		return missing
	}
	if holds, seen := s.sealKeys[types.NamespacedName{Namespace: namespace, Name: config.SealKeySecret}]; seen && !holds {
		missing = append(missing, fmt.Sprintf("add the key %s to the Secret %.80s", fiberd.SealKeyFile, config.SealKeySecret))
	}
	if shortage := config.Shortage(size, f.Memory); shortage != "" {
		missing = append(missing, shortage)
	}
	return missing
}

// homeConfig reads config-fibers. The image may be set later, as the installation's steps do.
func homeConfig(data map[string]string) (homeconfig.Config, error) {
	_, named := data["image"]
	if !named {
		data["image"] = fmt.Sprintf("unset@sha256:%064d", 0)
	}
	config, err := homeconfig.Parse(data)
	if !named {
		config.Image = ""
	}
	return config, err
}
