package cli

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"

	"github.com/headroom/headroom/internal/knative/annotations"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// servePrometheus has an hour of the Services app and batch, up to ten minutes ago. Each gets a request of 2 s every 10 s.
func servePrometheus(t *testing.T) string {
	to := time.Now().Add(-10 * time.Minute)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		number := func(name string) float64 { value, _ := strconv.ParseFloat(r.FormValue(name), 64); return value }
		query, value := r.FormValue("query"), model.SampleValue(0.1*number("step"))
		switch {
		case strings.Contains(query, "count_over_time"):
			value = 4
		case strings.Contains(query, " unless "):
			value = 0
		case strings.Contains(query, "_sum"):
			value *= 2
		}
		matrix := model.Matrix{}
		for _, service := range []string{"app", "batch"} {
			if strings.Contains(query, `k8s_namespace_name="shop"`) && (strings.HasPrefix(query, "count by") || strings.Contains(query, `"`+service+`"`)) {
				series := &model.SampleStream{Metric: model.Metric{"kn_service_name": model.LabelValue(service)}}
				for at := number("start"); at <= number("end"); at += number("step") {
					if age := to.Sub(time.Unix(int64(at), 0)); age >= 0 && age < time.Hour {
						series.Values = append(series.Values, model.SamplePair{Timestamp: model.TimeFromUnix(int64(at)), Value: value})
					}
				}
				matrix = append(matrix, series)
			}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"status": "success", "data": map[string]any{"resultType": "matrix", "result": matrix}})
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// shellBlocks returns the commands of a page, from a heading on.
func shellBlocks(t *testing.T, path, heading string) (blocks []string) {
	page, err := os.ReadFile("../../" + path)
	_, text, found := strings.Cut(string(page), heading+"\n")
	if !found {
		t.Fatalf("%s has no %q (%v)", path, heading, err)
	}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}

func TestTheReadmeInstallsWhatItSimulates(t *testing.T) {
	steps := shellBlocks(t, "README.md", "## Try it on your cluster")
	flags := strings.Replace(strings.TrimPrefix(strings.TrimSpace(steps[0]), "headroom simulate"), "http://localhost:9090", servePrometheus(t), 1)
	output, err := simulate("", flags)
	row := regexp.MustCompile(`(?m)^Headroom, (.*?)   `).FindStringSubmatch(output)
	if row == nil {
		t.Fatalf("step 1 gives %v and:\n%s", err, output)
	}
	defaults, _ := settings.FromConfigMap(nil)
	simulated, _ := defaults.WithAnnotations(annotations.Prefixed(assignments(strings.ReplaceAll(row[1], ",", " "))))

	var patch struct{ Data map[string]string }
	if err := json.Unmarshal([]byte(regexp.MustCompile(`\{.*\}`).FindString(steps[1])), &patch); err != nil {
		t.Fatalf("step 2 has no patch: %v", err)
	}
	installed, problems := settings.FromConfigMap(patch.Data)
	if installed.Mode.String() != "observe" || problems != nil {
		t.Errorf("step 2 leaves the mode %v, and the problems %v", installed.Mode, problems)
	}
	active, ignored := installed.WithLevels(settings.Annotations{Namespace: assignments(steps[2])})
	if diff := cmp.Diff(simulated, active); diff != "" {
		t.Errorf("step 1 (-) and step 3 (+) differ, with the problems %v:\n%s", ignored, diff)
	}

	rest := steps[1]
	for _, needed := range regexp.MustCompile(`.*(release\.sh --push|kubectl apply \S+ \S+|set image .*\))`).FindAllString(shellBlocks(t, "docs/install.md", "# Installing")[0], -1) {
		var found bool
		if _, rest, found = strings.Cut(rest, needed); !found {
			t.Fatalf("step 2 lacks %q of install.md, or has it out of order", needed)
		}
	}

	output, err = simulate("", strings.Replace(flags, " app ", " ", 1))
	wantMatch(t, output, err, `^shop in Prometheus: 2 Services, 720 requests(?s:.*)\napp +360 .*\nbatch +360 `)
}

func assignments(text string) map[string]string {
	pairs := map[string]string{}
	for word := range strings.FieldsSeq(text) {
		if name, value, found := strings.Cut(word, "="); found {
			pairs[name] = value
		}
	}
	return pairs
}
