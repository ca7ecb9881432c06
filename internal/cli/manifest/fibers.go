package manifest

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/headroom/headroom/internal/fiber/checklist"
	"github.com/headroom/headroom/internal/fiber/fiberd"
	"github.com/headroom/headroom/internal/fiber/homeconfig"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// prerequisite is a GrantPolicy, Namespace, ResourceQuota or Secret, with the fields that decide whether fiberd will make homes.
type prerequisite struct {
	file     string
	Kind     string
	Metadata struct {
		Name, Namespace string
		Labels          map[string]string
	}
	Data       values
	StringData values `yaml:"stringData"`
	Spec       struct {
		Policy fiberd.GrantPolicySpec `yaml:",inline"`
		Hard   values
	}
}

// notePrerequisite keeps a manifest if it is of one of those kinds.
func (s *Set) notePrerequisite(file, group, kind string, node *yaml.Node) {
	p := prerequisite{file: file}
	wanted := group == "fiberd.io" && kind == "GrantPolicy" || group == "v1" && (kind == "Namespace" || kind == "ResourceQuota" || kind == "Secret")
	// A manifest that cannot be read says nothing. But in a policy, a value that is no list counts as an empty list.
	if wanted && (node.Decode(&p) == nil || kind == "GrantPolicy") {
		s.prerequisites = append(s.prerequisites, p)
	}
}

// missing returns what a fiber Revision in a namespace lacks. Config is nil if the manifests have no usable config-fibers.
func (s *Set) missing(file, namespace string, f settings.Fibers, config *homeconfig.Config) []string {
	size, lacksSealKey := f.HomeSize(), false
	setup := checklist.Setup{Template: f.Template, Homes: (f.Max + size - 1) / size, Config: config}
	for _, p := range s.prerequisites {
		switch m := p.Metadata; {
		case nearness(file, p.file) < 0:
		case p.Kind == "GrantPolicy" && m.Name == fiberd.PolicyName:
			setup.Policy = &p.Spec.Policy
		case p.Kind == "Namespace" && m.Name == namespace:
			setup.Namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.Name, Labels: m.Labels}}
		case p.Kind == "ResourceQuota" && m.Namespace == namespace:
			if grants, err := strconv.ParseInt(p.Spec.Hard[fiberd.GrantCount].Value, 10, 32); err == nil {
				setup.Quotas = append(setup.Quotas, checklist.Quota{Name: m.Name, Grants: int32(grants)})
			}
		case p.Kind == "Secret" && m.Namespace == namespace && config != nil && m.Name == config.SealKeySecret:
			lacksSealKey = p.Data[fiberd.SealKeyFile].Value+p.StringData[fiberd.SealKeyFile].Value == ""
		}
	}
	missing := setup.Missing()
	if config == nil {
		return missing
	}
	if lacksSealKey {
		missing = append(missing, fmt.Sprintf("add the key %s to the Secret %.80s", fiberd.SealKeyFile, config.SealKeySecret))
	}
	if shortage := config.Shortage(size, f.Memory); shortage != "" {
		missing = append(missing, shortage)
	}
	return missing
}

// homeConfig reads config-fibers. The installation's steps set the image only after the manifests are applied, so it may be absent.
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
