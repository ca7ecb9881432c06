package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
	"knative.dev/serving/pkg/apis/config"

	"github.com/headroom/headroom/internal/base/words"
	"github.com/headroom/headroom/internal/sim/recommend"
	"github.com/headroom/headroom/internal/sim/report"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// present prints the result and then writes the files, so that a file that cannot be written does not cost the result.
func (s *simulation) present(runs []report.Run, advice *recommend.Advice) error {
	page := report.Page{
		Title: s.title, Conditions: s.conditionsInOneLine(), WarmupSeconds: max(s.Warmup, advice.HeldOutFrom).Seconds(), Runs: runs, Marked: runs, Trials: advice.Trials,
	}
	if s.recommend {
		page.Notes, page.Marked = s.verdict(runs, advice), nil
		for i, pick := range advice.Picks {
			page.Marked = append(page.Marked, report.Run{Name: runs[len(runs)-len(advice.Picks)+i].Name, Result: pick.Result})
		}
	}
	show := s.printRuns
	if s.json {
		show = s.printRunJSON
	}
	return errors.Join(show(runs, advice),
		writeFile(s.requestsOut, func(w io.Writer) error { return s.writeRequests(w, runs[len(runs)-1].Starts) }),
		writeFile(s.report, page.Write),
	)
}

func (s *simulation) printRunJSON(runs []report.Run, advice *recommend.Advice) error {
	object := struct {
		Trace trace.Summary `json:"trace"`
		recommend.Trial
		HeldOutFrom   float64          `json:"held_out_from_seconds,omitempty"`
		BestStock     *recommend.Trial `json:"best_stock,omitempty"`
		StockIsAsGood *bool            `json:"stock_is_as_good,omitempty"`
	}{Trace: s.summary, Trial: recommend.Trial{Result: runs[len(runs)-1].Result}, HeldOutFrom: advice.HeldOutFrom.Seconds()}
	if s.recommend {
		object.Settings = advice.Picks[len(advice.Picks)-1].Settings
	}
	if asGood := s.stockIsAsGood(runs, advice); len(advice.Picks) == 2 {
		object.BestStock, object.StockIsAsGood = &recommend.Trial{Settings: advice.Picks[0].Settings, Result: runs[len(runs)-2].Result}, &asGood
	}
	return printJSON(s.out, object)
}

func (s *simulation) conditions() string {
	text := fmt.Sprintf("%v\nStart-up %v", s.summary, s.Startup)
	if s.SlowestStartup > s.Startup {
		text += fmt.Sprintf(" to %v", s.SlowestStartup)
	}
	text += fmt.Sprintf(", concurrency %d", s.Concurrency)
	if !s.lampyr {
		text += ", " + words.Count(s.Activators, "activator")
		if s.Timeout > 0 {
			text += fmt.Sprintf(", timeout %v", s.Timeout)
		} else {
			text += ", no timeout"
		}
	}
	text += fmt.Sprintf(", warm-up %v", s.Warmup)
	if waitTime := s.Settings[settings.WaitTimeName]; waitTime != "" {
		text += ", waits of up to " + waitTime + " do not count"
	}
	if s.RolloutAt > 0 {
		text += fmt.Sprintf(", rollout at %v", s.RolloutAt)
	}
	if s.gpus > 0 {
		text += ", " + words.Count(s.gpus, "GPU")
	} else if s.trace.Services != nil {
		text += ", unlimited GPUs"
	}
	return text
}

func (s *simulation) conditionsInOneLine() string {
	return strings.Replace(s.conditions(), "\n", ". ", 1)
}

// runName lists the settings that matter to an autoscaler.
func runName(o simulator.Options, tuned bool) string {
	parts := []string{"Headroom"}
	if tuned {
		parts[0] = "Tuned stock"
	} else if o.Stock {
		parts[0] = "Stock"
	}
	for _, name := range slices.Sorted(maps.Keys(o.Settings)) {
		if name == "fiber-template" {
			parts = append(parts, "fibers")
		} else if name == "scale-schedule" && !o.Stock {
			parts = append(parts, name) // Its value would be wider than the table.
		} else if !o.Stock || !settings.Known(name) {
			parts = append(parts, name+"="+o.Settings[name])
		}
	}
	return strings.Join(parts, ", ")
}

func (s *simulation) printTable(rows [][]string) error {
	say(s.out, "%s: %s\n", s.title, s.conditions())
	return writeTable(s.out, rows)
}

func writeTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		say(table, "%s", strings.Join(row, "\t"))
	}
	return table.Flush()
}

func (s *simulation) printRuns(runs []report.Run, advice *recommend.Advice) error {
	if err := s.printTable(report.Table(runs)); err != nil {
		return err
	}
	last := runs[len(runs)-1]
	if last.FinalReason != "" {
		say(s.out, "\nHeadroom at the last request: %s", last.FinalReason)
		if last.Refused > 0 && s.Settings["fiber-template"] != "" {
			say(s.out, "Of those that waited, %d were refused at max-fibers.", last.Refused)
		}
	}
	s.noteTimeouts(*runs[0].Result, *last.Result)
	// Over more than a day, the climb from one pod hardly shows.
	if s.Warmup+advice.HeldOutFrom == 0 && s.summary.Load > 2*float64(cmp.Or(s.Concurrency, 100)) && s.summary.SpanSeconds < 24*3600 {
		say(s.out, "\nThe replay begins with one pod, so these figures include a cold start, above all stock's. --warmup 5m leaves it out.")
	}
	if s.recommend {
		say(s.out, "\n%s", strings.Join(s.verdict(runs, advice), "\n"))
		if s.stockIsAsGood(runs, advice) {
			s.printAnnotations("On stock, for", advice.Picks[0].Settings)
		}
		s.printAnnotations("For", advice.Picks[len(advice.Picks)-1].Settings)
	}
	return nil
}

// noteTimeouts tells of requests that a replay without --timeout serves, and a cluster with the defaults would not.
func (s *simulation) noteTimeouts(results ...simulator.Result) {
	const knatives = config.DefaultRevisionTimeoutSeconds
	if s.Timeout == 0 && slices.ContainsFunc(results, func(r simulator.Result) bool { return r.WaitP99Seconds+s.summary.MedianDurationSeconds > knatives }) {
		say(s.out, "\nSome requests take over %d s with their wait, which is Knative's default timeoutSeconds. Give yours with --timeout.", knatives)
	}
}

func (s *simulation) printAnnotations(lead string, chosen map[string]string) {
	say(s.out, "\n%s spec.template.metadata.annotations:\n", lead)
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		if value := chosen[name]; strings.HasPrefix(value, "- ") && strings.HasSuffix(value, "\n") {
			say(s.out, "%s%s: |\n  %s", settings.Prefix, name, strings.ReplaceAll(strings.TrimSpace(value), "\n", "\n  "))
		} else {
			say(s.out, "%s%s: %q", settings.Prefix, name, value)
		}
	}
}

// progress shows that replays are running. Its step may be called from any goroutine.
func (s *simulation) progress(what string) (step, done func()) {
	if file, isFile := s.messages.(*os.File); !isFile || !term.IsTerminal(int(file.Fd())) {
		say(s.messages, "%s", what)
		return func() {}, func() {}
	}
	bar := progressbar.NewOptions(-1, progressbar.OptionSetWriter(s.messages), progressbar.OptionSetDescription(what), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish())
	return func() { _ = bar.Add(1) }, func() { _ = bar.Finish() }
}

// writeRequests leaves the start and end empty for a request that never began.
func (s *simulation) writeRequests(w io.Writer, starts []float64) error {
	line := []byte("arrival,start,end\n")
	for i, request := range s.trace.Requests {
		end := starts[i] + request.Duration
		if s.Timeout > 0 {
			end = min(end, request.Arrival+s.Timeout.Seconds())
		}
		for _, seconds := range []float64{request.Arrival, starts[i], end} {
			if !math.IsNaN(seconds) {
				line = strconv.AppendFloat(line, seconds, 'f', 6, 64)
			}
			line = append(line, ',')
		}
		line[len(line)-1] = '\n'
		if _, err := w.Write(line); err != nil {
			return err
		}
		line = line[:0]
	}
	return nil
}

func writeFile(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return errors.Join(write(buffered), buffered.Flush(), file.Close())
}
