package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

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
	gpus   int

	json, recommend, lampyr bool
	waitTarget              float64
	requestsOut, report     string

	out, messages io.Writer
	title         string
	trace         *trace.Trace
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
bundled trace of LLM requests is replayed.

With --group-by, or with a namespace and no SERVICE, the Services are replayed
together on a pool of --gpus, and the fewest GPUs that meet --wait-percentage
are looked for. A pod takes one GPU. The limit is 1000 Services.`,
		Example: `  headroom simulate
  headroom simulate --prometheus http://localhost:9090 -n shop app --since 7d --startup 2m
  headroom simulate --trace access.log.gz --where authority=app.shop.example.com
  headroom simulate --trace grafana.csv --rate-column Value --duration 2s
  headroom simulate --trace requests.csv --startup 2m --set scale-buffer=25%
  headroom simulate --trace requests.csv --recommend --report report.html
  headroom simulate --trace access.log --group-by authority --gpus 20 --set keep-warm=2h
  headroom simulate --prometheus http://localhost:9090 -n shop --gpus 20`,
		RunE: func(command *cobra.Command, args []string) error {
			s.out, s.messages = command.OutOrStdout(), command.ErrOrStderr()
			if s.source.isBundled(command) && !command.Flags().Changed("warmup") {
				s.Warmup = bundledWarmup
			}
			if err := s.prepare(command, args); err != nil {
				return err
			}
			switch {
			case s.lampyr:
				return s.runLampyr()
			case s.gpus > 0 || s.trace.Services != nil:
				return s.runPool()
			}
			return s.runService()
		},
	}
	f := command.Flags()
	f.SortFlags = false
	f.DurationVar(&s.Startup, "startup", 30*time.Second, "how long a pod, or a fiber home, takes to get ready")
	f.DurationVar(&s.SlowestStartup, "slowest-startup", 0, "spread the start-ups from --startup to this")
	f.IntVar(&s.Concurrency, "concurrency", 1, "the containerConcurrency; 0 is no limit")
	f.IntVar(&s.Activators, "activators", 2, "how many activators the cluster has; each in a Revision's path queues for its own share of the pods")
	f.DurationVar(&s.Timeout, "timeout", 0, "the Revision's timeoutSeconds, such as Knative's default of 5m (default none)")
	f.IntVar(&s.gpus, "gpus", 0, "the size of the pool that the pods share (default as many as are asked for)")
	f.DurationVar(&s.Warmup, "warmup", 0, "how much of the beginning to leave out of the figures (default 0s, or 5m for a bundled trace)")
	f.StringArrayVar(&s.set, "set", nil, "an autoscaling annotation, Knative's or Headroom's, as `NAME=VALUE` without the prefix")
	f.StringVar(&s.start, "start", "", "for scale-schedule, the `TIME` of the first request, such as 2026-03-02T08:00:00+01:00 (default as the trace says)")
	f.BoolVar(&s.Stock, "stock", false, "run only Knative's KPA, unwrapped")
	f.DurationVar(&s.RolloutAt, "rollout-at", 0, "when to roll out a new Revision")
	f.BoolVar(&s.lampyr, "lampyr", false, "replay on Lampyr, where a full home sheds and a resize is an outage of --startup")
	f.BoolVar(&s.recommend, "recommend", false, "search for the cheapest annotations that meet --wait-percentage, on stock and on Headroom")
	f.Float64Var(&s.waitTarget, "wait-percentage", 1, "the percentage of requests that may wait, for --recommend and for the fewest GPUs")
	f.BoolVar(&s.json, "json", false, "print one JSON object, for exactly the settings given")
	f.StringVar(&s.requestsOut, "requests-out", "", "write each request's arrival,start,end to `FILE`")
	f.StringVar(&s.report, "report", "", "write a page with plots to `FILE.html`")
	s.source.addFlags(command)
	for _, name := range []string{"recommend", "report", "requests-out", "rollout-at", "concurrency", "activators", "timeout", "slowest-startup"} {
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
		s.Settings[strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(name), settings.Prefix), settings.LevelPrefix)] = value
	}
	if err := s.source.check(command, args); err != nil {
		return err
	}
	if err := cmp.Or(s.checkNumbers(command), s.checkPool(command), s.checkOutputs()); err != nil {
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
	s.title, s.trace, s.summary = title, t, t.Summary()
	if s.summary.SpanSeconds > simulator.LongestReplay.Seconds() {
		return fmt.Errorf("%s: the trace is longer than the limit of %.0f days", title, simulator.LongestReplay.Hours()/24)
	}
	if s.Start = cmp.Or(s.Start, t.Start); s.Settings["scale-schedule"] != "" && !s.Start.IsZero() && s.start == "" {
		say(s.messages, "For scale-schedule, the trace begins on %s. If that is wrong, use --start.", s.Start.Format("Mon 2 Jan 2006 at 15:04:05 -07:00"))
	}
	return nil
}

func (s *simulation) checkNumbers(command *cobra.Command) error {
	switch given := command.Flags().Changed; {
	case !(s.waitTarget >= 0 && s.waitTarget <= 100):
		return errors.New("--wait-percentage must be from 0 to 100")
	case s.Activators < 1:
		return errors.New("--activators must be 1 or more")
	case s.Timeout < 0 || s.Warmup < 0:
		return errors.New("--timeout and --warmup cannot be negative")
	case given("slowest-startup") && s.SlowestStartup < s.Startup:
		return fmt.Errorf("--slowest-startup must be at least the --startup of %v", s.Startup)
	case given("gpus") && s.gpus < 1:
		return errors.New("--gpus must be 1 or more; without it there is no limit")
	}
	return nil
}

// checkPool refuses what has a meaning only for one Service with all the room that it wants.
func (s *simulation) checkPool(command *cobra.Command) error {
	pool := s.source.severalServices()
	if s.gpus > 0 {
		pool = cmp.Or(pool, "--gpus")
	}
	if pool == "" {
		return nil
	}
	for _, name := range []string{"recommend", "requests-out", "rollout-at", "lampyr"} {
		if flag := command.Flag(name); flag.Value.String() != flag.DefValue {
			return fmt.Errorf("--%s is for one Service by itself, and %s replays a pool", name, pool)
		}
	}
	if s.Settings["fiber-template"] != "" {
		return fmt.Errorf("--set fiber-template is for one Service by itself, and %s replays a pool", pool)
	}
	return nil
}

// checkOutputs keeps a slip of the hand from overwriting the trace, or from wasting a long search.
func (s *simulation) checkOutputs() error {
	if s.report != "" && s.report == s.requestsOut {
		return errors.New("--report and --requests-out name the same file")
	}
	for _, path := range []string{s.report, s.requestsOut} {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("%s cannot be written: %w", path, err)
		}
		if slices.ContainsFunc(s.source.paths, func(read string) bool { return sameFile(read, path) }) {
			return fmt.Errorf("%s is the trace, and would be overwritten", path)
		}
	}
	return nil
}
