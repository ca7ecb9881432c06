package cli

import (
	"encoding/base64"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/headroom/headroom/internal/sim/simulator"
)

// inTurns has three Services that are each called every three minutes. One has a hostile name.
func inTurns() string {
	text := "time,duration,app\n"
	for minute := range 30 {
		text += fmt.Sprintf("%d,1,%s\n", 60*minute, []string{"chat", "embed", "<b>\x1b[2J\t&"}[minute%3])
	}
	return text
}

const pooled = "--trace - --group-by app --warmup 5m --set keep-warm=1h "

type poolFigures struct {
	simulator.Result
	GPUs       int
	FewestGPUs int     `json:"fewest_gpus"`
	GPUHours   float64 `json:"gpu_hours"`
	Services   []simulator.ServiceResult
}

func TestSimulateAPool(t *testing.T) {
	output, err := simulate(inTurns(), pooled+"--gpus 2")
	wantMatch(t, output, err, `^standard input: 3 Services, 30 requests .*\n.*, 2 GPUs\n\n`+
		`Service +Requests +Stock waited +Headroom waited +Stock GPU-hours +Headroom GPU-hours\n"<b>\\x1b\[2J\\t&" +9 .*\nchat +8 .*\nembed .*\n\n`+
		`All Services .*\nStock .* 2\nHeadroom, keep-warm=1h .* 2\n(?s:.*)\n`+
		`Stock: more GPUs do not bring the waiting to 1%.* 100.00% wait.\nHeadroom, keep-warm=1h: the fewest GPUs on which at most 1% wait are 3.\n$`)
	output, err = simulate("time,duration\n0,1\n100,50\n100,50", "--trace - --gpus 1 --activators 1 --stock --wait-percentage 0 --set min-scale=2")
	wantMatch(t, output, err, `\nstandard input +3 +33.33% (?s:.*)the fewest GPUs on which at most 0% wait are 2`)
}

func TestSimulateAPoolForPrograms(t *testing.T) {
	short, free := simulateJSON[poolFigures](t, inTurns(), pooled+"--gpus 2"), simulateJSON[poolFigures](t, inTurns(), pooled)
	if short.GPUs != 2 || short.PeakPods != 2 || short.Waited == 0 || short.FewestGPUs != 0 {
		t.Errorf("on 2 GPUs: %+v", short)
	}
	if free.Waited != 0 || free.FewestGPUs != 3 || free.GPUHours != 1.2 || len(free.Services) != 3 || free.Services[0].Name != "<b>\x1b[2J\t&" {
		t.Errorf("without a limit: %+v", free)
	}
	if stock := simulateJSON[poolFigures](t, inTurns(), pooled+"--stock"); stock.Waited != 25 {
		t.Errorf("on stock: %+v", stock)
	}
}

func TestAPoolsReportShowsWhoHeldTheGPUs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.html")
	_, err := simulate(inTurns(), pooled+"--gpus 2 --report", path)
	page, _ := os.ReadFile(path)
	wantMatch(t, string(page), err, `fewest GPUs(?s:.*)Waiting against GPUs(?s:.*)Who held the GPUs: Stock(?s:.*)Who held the GPUs: Headroom(?s:.*)<td>&#34;&lt;b&gt;`)
	images := regexp.MustCompile(`base64,([^"]*)`).FindAllStringSubmatch(string(page), -1)
	if len(images) != 3 {
		t.Fatalf("the page has %d pictures, want 3", len(images))
	}
	svg, err := base64.StdEncoding.DecodeString(html.UnescapeString(images[2][1]))
	wantMatch(t, string(svg), err, `>embed</text>(?s:.*)>chat</text>|>chat</text>(?s:.*)>embed</text>`)
	if text := string(page) + string(svg); strings.Contains(text, "<b>") || strings.Contains(text, "\x1b") {
		t.Error("a Service's name reaches the page as markup")
	}
}
