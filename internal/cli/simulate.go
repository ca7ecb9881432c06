package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/headroom/headroom/internal/sim/recommend"
	"github.com/headroom/headroom/internal/sim/report"
	"github.com/headroom/headroom/internal/sim/simulator"
	"github.com/headroom/headroom/internal/sim/trace"
	"github.com/headroom/headroom/pkg/apis/settings"
)

// bundledWarmup leaves the climb from one pod out of the bundled traces' figures.
const bundledWarmup = 5 * time.Minute

type simulation struct {
	simulator.Options
	source source
	set    []string
	start  string

	json, recommend, lampyr bool
	waitTarget              float64
	requestsOut, report     string

	out, messages io.Writer
	title         string
	requests      []simulator.Request
	summary       trace.Summary
}

func newSimulate() *cobra.Command {
	s := &simulation{}
	command := &cobra.Command{
		Use:   "simulate [SERVICE]",
		Short: "Replay a trace of requests through stock Knative's autoscaler and Headroom's",
		Long: `Replay a trace of requests through stock Knative's autoscaler and Headroom's.

The requests come from a Service's metrics in Prometheus, or from a file: CSV or
JSON with a time and a duration, an access log of Envoy, Istio or queue-proxy, or
counts. The limits are 10 million requests, 2 GiB and 100 days. With neither, a
bundled trace of LLM requests is replayed.`,
		Example: `  headroom simulate
  headroom simulate --prometheus http://localhost:9090 -n shop app --since 7d --startup 2m
  headroom simulate --trace access.log.gz --where authority=app.shop.example.com
  headroom simulate --trace grafana.csv --rate-column Value --duration 2s
  headroom simulate --trace requests.csv --startup 2m --set scale-buffer=25%
  headroom simulate --trace requests.csv --recommend --report report.html`,
		RunE: func(command *cobra.Command, args []string) error {
			s.out, s.messages = command.OutOrStdout(), command.ErrOrStderr()
			if s.source.isBundled(command) && !command.Flags().Changed("warmup") {
				s.Warmup = bundledWarmup
			}
			if err := s.prepare(command, args); err != nil {
				return err
			}
			if s.lampyr {
				return s.runLampyr()
			}
			return s.run()
		},
	}
	f := command.Flags()
	f.SortFlags = false
	f.DurationVar(&s.Startup, "startup", 30*time.Second, "how long a pod, or a fiber home, takes to get ready")
	f.IntVar(&s.Concurrency, "concurrency", 1, "the containerConcurrency; 0 is no limit")
	f.DurationVar(&s.Warmup, "warmup", 0, "how much of the beginning to leave out of the figures (default 0s, or 5m for a bundled trace)")
	f.StringArrayVar(&s.set, "set", nil, "an autoscaling annotation, Knative's or Headroom's, as `NAME=VALUE` without the prefix")
	f.StringVar(&s.start, "start", "", "for scale-schedule, the `TIME` of the first request, such as 2026-03-02T08:00:00+01:00 (default as the trace says)")
	f.BoolVar(&s.Stock, "stock", false, "run only Knative's KPA, unwrapped")
	f.DurationVar(&s.RolloutAt, "rollout-at", 0, "when to roll out a new Revision")
	f.BoolVar(&s.lampyr, "lampyr", false, "replay on Lampyr, where a full home sheds and a resize is an outage of --startup")
	f.BoolVar(&s.recommend, "recommend", false, "search for the cheapest annotations that meet --wait-percentage")
	f.Float64Var(&s.waitTarget, "wait-percentage", 1, "the percentage of requests that --recommend lets wait")
	f.BoolVar(&s.json, "json", false, "print one JSON object, for exactly the settings given")
	f.StringVar(&s.requestsOut, "requests-out", "", "write each request's arrival,start,end to `FILE`")
	f.StringVar(&s.report, "report", "", "write a page with plots to `FILE.html`")
	s.source.addFlags(command)
	for _, name := range []string{"recommend", "report", "requests-out", "rollout-at", "concurrency"} {
		command.MarkFlagsMutuallyExclusive("lampyr", name)
	}
	return command
}

// prepare checks the flags before it reads a trace that may be large.
func (s *simulation) prepare(command *cobra.Command, args []string) error {
	s.Settings = map[string]string{}
	for _, pair := range s.set {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--set %q must be NAME=VALUE", pair)
		}
		s.Settings[strings.TrimPrefix(strings.TrimSpace(name), settings.Prefix)] = value
	}
	if !(s.waitTarget >= 0 && s.waitTarget <= 100) {
		return errors.New("--wait-percentage must be from 0 to 100")
	}
	if err := s.source.check(command, args); err != nil {
		return err
	}
	if err := s.checkOutputs(); err != nil {
		return err
	}
	if s.start != "" {
		var err error
		if s.Start, err = time.Parse(time.RFC3339, s.start); err != nil {
			return errors.New("--start must be a time with its offset, such as 2026-03-02T08:00:00+01:00 or 2026-03-02T07:00:00Z")
		}
	}
	check := s.Options
	check.Warmup, check.RolloutAt, check.Start = 0, 0, cmp.Or(s.Start, time.Now())
	if _, err := simulator.Run([]simulator.Request{{}}, check); err != nil {
		return err
	}
	title, t, err := s.source.read(command)
	if err != nil {
		return err
	}
	for _, warning := range t.Warnings {
		say(s.messages, "Warning: %s.", warning)
	}
	s.title, s.requests, s.summary = title, t.Requests, t.Summary()
	if s.Start = cmp.Or(s.Start, t.Start); s.Settings["scale-schedule"] != "" && !s.Start.IsZero() && s.start == "" {
		say(s.messages, "For scale-schedule, the trace begins on %s. If that is wrong, use --start.", s.Start.Format("Mon 2 Jan 2006 at 15:04:05 -07:00"))
	}
	return nil
}

// checkOutputs keeps a slip of the hand from overwriting the trace.
func (s *simulation) checkOutputs() error {
	if s.report != "" && s.report == s.requestsOut {
		return errors.New("--report and --requests-out name the same file")
	}
	input, err := os.Stat(s.source.path)
	for _, path := range []string{s.report, s.requestsOut} {
		if output, missing := os.Stat(path); err == nil && missing == nil && os.SameFile(input, output) {
			return fmt.Errorf("%s is the trace, and would be overwritten", path)
		}
	}
	return nil
}

// run makes the replays. The last of them is the one that was asked for.
func (s *simulation) run() error {
	var runs []report.Run
	add := func(stock bool, set map[string]string) error {
		name := "Headroom"
		if stock {
			name = "Stock"
		}
		o := s.Options
		if o.Stock, o.Settings = stock, set; s.report != "" {
			o.Points = report.Points
		}
		result, err := simulator.Run(s.requests, o)
		runs = append(runs, report.Run{Name: strings.Join(append([]string{name}, describe(set, stock)...), ", "), Result: result})
		return err
	}
	forPerson := !s.json || s.report != ""
	if s.Stock || forPerson && s.Settings["fiber-template"] == "" {
		if err := add(true, s.Settings); err != nil {
			return err
		}
	}

	chosen := s.Settings
	var trials []recommend.Trial
	if s.recommend || s.report != "" {
		var err error
		if trials, err = s.search(); err != nil {
			return err
		}
	}
	met := true
	if s.recommend {
		var best recommend.Trial
		best, met = recommend.Best(trials, s.waitTarget)
		chosen = best.Settings
	} else if s.suggestsAuto() {
		chosen = map[string]string{"scale-buffer": "auto"}
		maps.Copy(chosen, s.Settings)
	}
	if !s.Stock || s.recommend {
		if err := add(s.Stock, chosen); err != nil {
			return err
		}
	}

	if err := s.present(runs, trials, chosen); err != nil || met {
		return err
	}
	return fmt.Errorf("no setting that was tried lets at most %g%% wait; the closest is shown. Requests at the very start wait for the first pods: try --warmup", s.waitTarget)
}

// suggestsAuto reports whether Headroom would only repeat stock's row, so that a person is better served by auto.
func (s *simulation) suggestsAuto() bool {
	return !s.json && s.requestsOut == "" && s.RolloutAt == 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(s.Settings)), settings.Known)
}

func (s *simulation) search() ([]recommend.Trial, error) {
	search, err := recommend.New(s.requests, s.Options, s.waitTarget)
	if err != nil {
		return nil, err
	}
	file, isFile := s.messages.(*os.File)
	onTerminal := isFile && term.IsTerminal(int(file.Fd()))
	bar := progressbar.NewOptions(search.MostTrials(), progressbar.OptionSetWriter(s.messages), progressbar.OptionSetVisibility(onTerminal),
		progressbar.OptionSetDescription("Trying settings"), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish())
	if !onTerminal {
		say(s.messages, "Trying up to %d settings", search.MostTrials())
	}
	defer func() { _ = bar.Finish() }()
	return search.Run(func() { _ = bar.Add(1) })
}

// describe lists the settings that matter to an autoscaler.
func describe(set map[string]string, stock bool) []string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if name == "fiber-template" {
			parts = append(parts, "fibers")
		} else if name == "scale-schedule" && !stock {
			parts = append(parts, name) // Its value would be wider than the table.
		} else if !stock || !settings.Known(name) {
			parts = append(parts, name+"="+set[name])
		}
	}
	return parts
}

func (s *simulation) runLampyr() error {
	if !s.Stock {
		s.Settings["max-fibers"] = cmp.Or(s.Settings["max-fibers"], fmt.Sprint(settings.FiberLimit))
	}
	result, err := simulator.RunLampyr(s.requests, s.Options)
	if err != nil {
		return err
	}
	if s.json {
		return printJSON(s.out, struct {
			Trace trace.Summary `json:"trace"`
			*simulator.LampyrResult
		}{s.summary, result})
	}
	rows := [][]string{{"Limit", "Lost", "Shed", "Dropped", "Mean memory", "Changes", "Final limit"}}
	add := func(name string, r *simulator.LampyrResult) {
		rows = append(rows, []string{
			name, fmt.Sprintf("%.2f%%", r.LostPercent), fmt.Sprint(r.Shed), fmt.Sprint(r.Dropped),
			fmt.Sprintf("%.0f MiB", r.MeanMemoryMiB), fmt.Sprint(r.Changes), fmt.Sprint(r.FinalLimit),
		})
	}
	if s.Stock {
		add("Fixed", result)
		return s.printTable(rows)
	}
	for _, limit := range []string{"100", fmt.Sprint(settings.FiberLimit)} {
		o := s.Options
		o.Settings = map[string]string{"max-scale": limit}
		fixed, err := simulator.RunLampyr(s.requests, o)
		if err != nil {
			return err
		}
		add("Fixed at "+limit, fixed)
	}
	add("Headroom, "+strings.Join(describe(s.Settings, false), ", "), result)
	return s.printTable(rows)
}
