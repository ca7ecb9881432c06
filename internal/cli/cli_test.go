package cli

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/headroom/headroom/test/kubetest"
)

func execute(command *cobra.Command, input string, args ...string) (string, error) {
	var output bytes.Buffer
	command.SetArgs(args)
	command.SetIn(strings.NewReader(input))
	command.SetOut(&output)
	command.SetErr(new(bytes.Buffer))
	err := command.Execute()
	return output.String(), err
}

func connected(c connection) connector {
	return func(*cobra.Command) func() (connection, error) { return func() (connection, error) { return c, nil } }
}

func wantMatch(t *testing.T, text string, err error, pattern string) {
	t.Helper()
	if err != nil || !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("got %v and:\n%.3000s\nwant a match of %s", err, text, pattern)
	}
}

func TestScale(t *testing.T) {
	const service = `{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {namespace: shop, name: app}, status: {traffic: [`
	one, two := service+`{revisionName: app-1, percent: 100}, {revisionName: app-2, percent: 0}]}}`, service+`{revisionName: app-1, percent: 50}, {revisionName: app-2, percent: 50}]}}`
	revision := func(annotations string) string {
		return `{apiVersion: serving.knative.dev/v1, kind: Revision, metadata: {namespace: shop, name: app-1, annotations: {` + annotations + `}}}`
	}
	pool := func(condition string) string {
		return `{apiVersion: headroom.dev/v1alpha1, kind: FiberPool, metadata: {namespace: shop, name: app-1}, spec: {maxFibers: 300}, status: {conditions: [{type: Ready, ` + condition + `}]}}`
	}
	stock, lampyr := revision(`autoscaling.knative.dev/fiber-template: zygote`), revision(`lampyr.dev/fiberd-template: zygote, autoscaling.knative.dev/max-scale: "100"`)
	const patch = "patch revisions app-1 "
	for name, c := range map[string]struct {
		objects        []string
		limit, failure string
		writes         []string
	}{
		"in force":     {[]string{one, stock, pool(`status: "True"`)}, "300", "", []string{patch + `…max-fibers":"300"`}},
		"refused":      {[]string{one, stock, pool(`status: "False", message: no memory`)}, "300", "no memory", []string{patch + `…"300"`, patch + `…max-fibers":null`}},
		"too slow":     {[]string{one, lampyr}, "300", "not in force after 1ms", []string{patch + `…max-scale":"300"`, patch + `…max-scale":"100"`}},
		"split":        {[]string{two, stock}, "300", "split over app-1, app-2: name one with --revision", nil},
		"no fibers":    {[]string{one, revision("")}, "300", "has no fibers", nil},
		"out of range": {[]string{one, stock}, "4097", "from 1 to 4096", nil},
	} {
		t.Run(name, func(t *testing.T) {
			client := kubetest.New(t, c.objects...)
			command := newScale(connected(connection{Clients: client.Clients, namespace: "shop"}))
			if _, err := execute(command, "", "app", "--max-fibers", c.limit, "--timeout", "1ms"); (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
				t.Errorf("got %v, want %q", err, c.failure)
			}
			client.Want(t, c.writes...)
		})
	}
}

func TestShiftChecksItsFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--to app-1": "name one Knative Service", "app": "name a Revision with --to", "app --to app-1 --percent 101": "from 0 to 100",
		"app --to app-1 --percent -1": "from 0 to 100", "app --to app-1 --timeout 0": "must be positive",
	} {
		if _, err := execute(newShift(connected(connection{})), "", strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
