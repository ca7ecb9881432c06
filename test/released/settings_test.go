package released_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/headroom/headroom/internal/fiber/homeconfig"
	"github.com/headroom/headroom/pkg/apis/settings"
	"github.com/headroom/headroom/test/released"
)

var digest = "@sha256:" + strings.Repeat("1", 64)

// The parsers do not list their keys, so these try each one, with each kind of value and the ends of its range.
// Where a value needs another setting, both are there.
var (
	revisionProbes = []string{
		"scale-buffer=0", "scale-buffer=10000", "scale-buffer=12.5%", "scale-buffer=1000%", "scale-buffer=auto",
		"scale-buffer-min=0", "scale-buffer-min=10000", "scale-buffer-max=0", "scale-buffer-max=10000",
		"scale-buffer-idle=keep", "scale-buffer-idle=release", "scale-buffer-wait-percentage=0.01", "scale-buffer-wait-percentage=50%",
		"inherit-scale=true", "inherit-scale=false", "inherit-scale-timeout=1s", "inherit-scale-timeout=24h",
		"inherit-scale-surge=0", "inherit-scale-surge=10000", "inherit-scale-surge=1000%", "warm-for-percentage=0", "warm-for-percentage=100",
		"fiber-template=example.com/app" + digest, "fiber-template=http://example.com:5000/app:v1" + digest,
		"min-fibers=0", "min-fibers=4096 max-fibers=4096", "max-fibers=1", "max-scale=7", "fibers-per-home=1", "fibers-per-home=4096",
		"fiber-memory=1Ki", "fiber-memory=1Ti", "fiber-mode=fresh", "fiber-mode=reuse", "fiber-idle-timeout=1s", "fiber-idle-timeout=24h",
		"requests-per-fiber=1", "requests-per-fiber=10000 fiber-mode=reuse",
		"scaler-mode=active", "scaler-mode=observe", "scaler-mode=stock", "scaler-mode=Observe",
		"scale-buffer-yield=true", "scale-buffer-yield=false", "inherit-scale-pace=true", "inherit-scale-pace=false",
		"warm-for-promotion=true", "warm-for-promotion=false", "service-min-scale=0", "service-min-scale=10000",
		"keep-warm=none", "keep-warm=1s", "keep-warm=365d", "spare-limit=none", "spare-limit=nvidia.com/gpu=4,pods=20,memory=64Gi",
		"scale-on=none", "scale-on=vllm:num_requests_waiting=4,vllm:kv_cache_usage_perc=0.8",
		"scale-on-endpoint=:8000", "scale-on-endpoint=/stats", "scale-on-endpoint=:8000/stats", "scale-schedule=none",
		`scale-schedule=[{start:␣"0␣9␣*␣*␣1-5",␣duration:␣8h,␣timeZone:␣Europe/Berlin,␣min-scale:␣10,␣scale-buffer:␣50%}]`,
	}
	homeProbes = []string{
		"_example=text", "image=other" + digest, "runtime=proc", "runtime=runc", "runtime=gvisor",
		"runtime=hyperlight helper-image=helper seal-key-secret=seal", "caller-secret=other", "device=example.com/kvm",
		`pod-template={"spec":{"priorityClassName":"homes"}}`, "small-home-fibers=0", "small-home-fibers=65535",
		"small-home-ceiling=1Gi", "small-home-cpu=20m", "ceiling-per-fiber=8Mi", "max-ceiling=4Ti", "cpu-per-fiber=2m", "max-cpu=3",
		"memory-overhead=256Mi", "ephemeral-storage=1Gi", "unschedulable-timeout=1s", "unavailable-timeout=24h", "retry-backoff=1s", "max-retry-backoff=24h",
		"sandbox-memory=128Mi",
	}
)

// pairs reads a probe, in which ␣ stands for a space within a value.
func pairs(prefix, probe string) map[string]string {
	values := map[string]string{}
	for pair := range strings.FieldsSeq(probe) {
		name, value, _ := strings.Cut(pair, "=")
		values[prefix+name] = strings.ReplaceAll(value, "␣", " ")
	}
	return values
}

// prober lists the values that a parser accepts, and the fields that they change.
type prober struct {
	defaults map[string]string
	changed  map[string]bool
	lines    []string
}

func newProber(defaults any) *prober {
	return &prober{defaults: goFields(defaults), changed: map[string]bool{}}
}

// accepted names the fields only if they are exported from pkg/, and so keep their names.
func (p *prober) accepted(what string, result any, nameFields bool) {
	what = strings.ReplaceAll(what, digest, "@DIGEST")
	p.lines = append(p.lines, what)
	for path, value := range goFields(result) {
		if value == p.defaults[path] {
			continue
		}
		for i := range len(path) + 1 {
			p.changed[path[:i]] = p.changed[path[:i]] || i == len(path) || path[i] == '.'
		}
		if nameFields {
			p.lines = append(p.lines, fmt.Sprintf("%s sets %s = %s", what, path, strings.ReplaceAll(value, digest, "@DIGEST")))
		} else {
			p.lines = append(p.lines, what+" has an effect")
		}
	}
}

// wantComplete keeps a release from being recorded without a setting that is new in it.
func (p *prober) wantComplete(t *testing.T) {
	for path := range p.defaults {
		if released.Recording() && !p.changed[path] && !strings.HasPrefix(path, ".PodTemplate.") {
			t.Fatalf("no probe sets %s", path)
		}
	}
}

func TestSettings(t *testing.T) {
	defaults, _ := settings.FromConfigMap(nil)
	revisions := newProber(defaults)
	for _, probe := range revisionProbes {
		if s, problems := defaults.WithAnnotations(pairs("autoscaling.knative.dev/", probe)); len(problems) == 0 {
			revisions.accepted("annotation "+probe, s, true)
		}
		if s, problems := settings.FromConfigMap(pairs("", probe)); len(problems) == 0 && !strings.HasPrefix(probe, "max-scale") {
			revisions.accepted("config-autoscaler "+probe, s, true)
		}
		values := pairs("headroom.dev/", probe)
		for level, annotations := range map[string]settings.Annotations{"Service": {Service: values}, "Namespace": {Namespace: values}} {
			if s, problems := defaults.WithLevels(annotations); len(problems) == 0 {
				revisions.accepted(level+" "+probe, s, false)
			}
		}
	}
	// The bits of a lock differ between releases, so only its effect is recorded.
	const lock = "scaler-mode, scale-buffer-max"
	locking, _ := settings.FromConfigMap(map[string]string{"locked": lock})
	if s, problems := locking.WithLevels(settings.Annotations{Namespace: map[string]string{"headroom.dev/locked": lock}}); len(problems) == 0 {
		revisions.accepted("config-autoscaler and Namespace locked="+lock, s, false)
	}
	revisions.wantComplete(t)

	parse := func(probe string) (homeconfig.Config, error) {
		data := map[string]string{"image": "fiberd" + digest}
		maps.Copy(data, pairs("", probe))
		return homeconfig.Parse(data)
	}
	plain, err := parse("")
	must(t, err)
	homes := newProber(plain)
	for _, probe := range homeProbes {
		if config, err := parse(probe); err == nil {
			homes.accepted(homeconfig.Name+" "+probe, config, false)
		}
	}
	homes.wantComplete(t)
	released.Keep(t, "settings.txt", append(append(describe("default", defaults), revisions.lines...), homes.lines...))
}
