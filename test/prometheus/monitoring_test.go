//go:build e2e

package prometheus

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/headroom/headroom/test/internal/kit"
)

func TestMonitoring(t *testing.T) {
	var all []series
	for service, perScrape := range map[model.LabelValue][2]float64{"missed": {100, 3}, "kept": {100, 1}, "quiet": {0.1, 0.01}} {
		var requests, waited, allowed []float64
		for i := 0.0; i < float64(8*time.Hour/scrapePeriod); i++ {
			requests, waited, allowed = append(requests, i*perScrape[0]), append(waited, i*perScrape[1]), append(allowed, 1)
		}
		all = append(all, series{"headroom_revision_requests_total", of(service), begins, requests},
			series{"headroom_revision_requests_waited_total", of(service), begins, waited}, series{"headroom_revision_wait_percentage", of(service), begins, allowed})
	}
	server := promv1.NewAPI(kit.Must(api.NewClient(api.Config{Address: start(t, all)})))
	ask := func(query string, after time.Duration) string {
		value, _, err := server.Query(t.Context(), query, begins.Add(after))
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		return value.String()
	}

	var missed string
	for _, rule := range kit.Must(server.Rules(t.Context())).Groups[0].Rules {
		if alert := rule.(promv1.AlertingRule); alert.Name == "HeadroomWaitingMissed" {
			missed = alert.Query
		}
	}
	if early, late := ask(missed, 3*time.Hour), ask(missed, 7*time.Hour); early != "" || !regexp.MustCompile(`^{.*"missed"} => (3|2\.99).*$`).MatchString(late) {
		t.Errorf("After 3 hours the alert is for %q, and after 7 for %q", early, late)
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(kit.Must(os.ReadFile(filepath.Join(kit.Root(), "config", "monitoring", "dashboard.json"))), &dashboard); err != nil {
		t.Fatal(err)
	}
	answered := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			if ask(regexp.MustCompile(`\$\w+`).ReplaceAllString(target.Expr, ".*"), 7*time.Hour) != "" {
				answered++
			}
		}
	}
	if answered != 2 {
		t.Errorf("%d of the dashboard's queries have an answer, want those for the waiting and its target", answered)
	}
}
